// The frame of a section, and how it looks while loading, failed, stale or empty.

import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";

import { isCurrent, type Query } from "../api/query";
import { number } from "../format";
import { Ago } from "./ago";
import { Sentence } from "./message";

export function Panel(props: { title: string; aside?: ComponentChildren; children: ComponentChildren }): JSX.Element {
  return (
    <section class="panel" aria-label={props.title} tabIndex={-1}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

export function Loaded<T>(props: { query: Query<T>; children: (data: T) => ComponentChildren }): JSX.Element {
  const { data, error, time } = props.query;
  if (data === undefined && error === undefined) return <Loading />;
  return (
    <>
      {error !== undefined && (
        <p class={data === undefined ? "notice failed" : "notice"} role="status">
          {data === undefined ? "Cannot load this" : <span>Stale, last read {time && <Ago time={time} />}</span>}:{" "}
          <Sentence text={error} />
        </p>
      )}
      {data !== undefined && (
        <div class={isCurrent(props.query) ? "loaded" : "loaded stale"}>{props.children(data)}</div>
      )}
    </>
  );
}

export function Loading(): JSX.Element {
  return <div class="loading" role="status" aria-label="Loading" />;
}

export function Empty(props: { children: ComponentChildren }): JSX.Element {
  return <p class="empty">{props.children}</p>;
}

/** Its children are made, and so read their data, only once it is opened. */
export function Disclosure(props: { summary: string; children: ComponentChildren }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {isOpen && props.children}
    </details>
  );
}

/** The first few of a list, and a button that shows more. */
export function useFew<T>(all: T[], few: number): [T[], JSX.Element | false] {
  const [shown, setShown] = useState(few);
  const more = all.length > shown && (
    <button class="more" onClick={() => setShown(shown + 200)}>
      Show {number(Math.min(200, all.length - shown))} more
    </button>
  );
  return [all.slice(0, shown), more];
}
