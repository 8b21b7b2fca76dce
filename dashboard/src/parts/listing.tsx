// Filters and pages, which live in the URL, and the table that they narrow.

import type { ComponentChildren, JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { useCell } from "../cell";
import { number } from "../format";
import { here, place, refine } from "../place";

export const PAGE_SIZE = 50;

export function useParameter(name: string): string | undefined {
  return useCell(place).query.get(name) ?? undefined;
}

/** What is typed, once the typing has paused. */
export function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), 150);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}

export function TextFilter({ name, label }: { name: string; label: string }): JSX.Element {
  return (
    <input
      type="search"
      placeholder={label}
      aria-label={label}
      maxLength={250}
      value={useParameter(name) ?? ""}
      onInput={({ currentTarget }) => refine({ [name]: currentTarget.value || undefined })}
    />
  );
}

/** Sets a parameter to this value, or clears it. */
export function Toggle(props: { name: string; value: string; children: ComponentChildren }): JSX.Element {
  const isOn = useParameter(props.name)?.toLowerCase() === props.value.toLowerCase();
  return (
    <button
      class="chip"
      aria-pressed={isOn}
      onClick={() => location.assign(here({ [props.name]: isOn ? undefined : props.value }))}
    >
      {props.children}
    </button>
  );
}

/** A filter that came with a link. Removing it leaves the focus among the other filters. */
export function Chip({ name, label }: { name: string; label: string }): JSX.Element {
  const remove = ({ currentTarget }: { currentTarget: HTMLElement }): void => {
    currentTarget.closest(".filters")?.querySelector("input")?.focus();
    location.assign(here({ [name]: undefined }));
  };
  return (
    <button class="chip" aria-pressed="true" title="Remove this filter" onClick={remove}>
      {label} ×
    </button>
  );
}

/** The address holds the token of every page after the first, up to the one that is shown. */
function usePageTokens(): string[] {
  return useParameter("page")?.split(".") ?? [];
}

export function usePageToken(): string | undefined {
  return usePageTokens().at(-1);
}

/** `total` says how many items there are, in words. */
export function Pager({ next, total }: { next: string; total?: string }): JSX.Element {
  const tokens = usePageTokens();
  const pageHref = (tokens: string[]): string => here({ page: tokens.join(".") || undefined });
  // The link that was followed may be gone from the new page.
  const focusList = ({ currentTarget }: { currentTarget: HTMLElement }): void => {
    currentTarget.closest<HTMLElement>(".panel")?.focus();
  };
  const isPaged = tokens.length > 0 || next !== "";
  return (
    <nav class="pager" aria-label="Pages">
      <span class="faint">{[total, isPaged && `page ${number(tokens.length + 1)}`].filter(Boolean).join(" · ")}</span>
      {tokens.length > 0 && (
        <a rel="prev" href={pageHref(tokens.slice(0, -1))} onClick={focusList}>
          ‹ Previous page
        </a>
      )}
      {next && (
        <a rel="next" href={pageHref([...tokens, next])} onClick={focusList}>
          Next page ›
        </a>
      )}
    </nav>
  );
}

export function Table(props: { columns: string[]; children: ComponentChildren }): JSX.Element {
  const body = useRef<HTMLTableSectionElement>(null);
  // On a phone each row is a card, whose cells show their column's name.
  useLayoutEffect(() => {
    for (const row of body.current?.rows ?? []) {
      for (const cell of row.cells) cell.dataset.column = props.columns[cell.cellIndex];
    }
  });
  return (
    <table>
      <thead>
        <tr>
          {props.columns.map((column) => (
            <th key={column} scope="col">
              {column}
            </th>
          ))}
        </tr>
      </thead>
      <tbody ref={body}>{props.children}</tbody>
    </table>
  );
}
