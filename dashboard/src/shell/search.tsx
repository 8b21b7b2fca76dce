// Finds an application or a cluster from anywhere.

import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { api, reply } from "../api/client";
import { ONCE, useQuery } from "../api/query";
import { useSettled } from "../parts/listing";
import { Badge, health, type State } from "../parts/state";
import { appHref, appOf, clusterHref, clusterOf, href } from "../place";

interface Match {
  href: string;
  title: string;
  kind: string;
  state: State;
  text?: string;
}

async function find(typed: string, signal: AbortSignal): Promise<Match[]> {
  if (typed === "") return [];
  const params = { query: { query: typed, pageSize: 6 } };
  const [{ statuses }, { clusters }] = await Promise.all([
    reply(api.GET("/v1/statuses", { params, signal })),
    reply(api.GET("/v1/clusters", { params, signal })),
  ]);
  return [
    ...statuses.map(({ name, state }) => {
      const id = appOf(name);
      return { href: appHref(id), title: `${id.namespace}/${id.application}`, kind: "application", state };
    }),
    ...clusters.map((it) => ({
      href: clusterHref(it.name),
      title: clusterOf(it.name),
      kind: "cluster",
      ...health(it),
    })),
  ];
}

export function Search(): JSX.Element {
  const [typed, setTyped] = useState("");
  const [active, setActive] = useState(0);
  const [wanted, settled] = [typed.trim(), useSettled(typed.trim())];
  const found = useQuery(async (signal) => ({ settled, matches: await find(settled, signal) }), settled, ONCE);
  const matches = found.data?.settled === wanted ? found.data.matches : undefined;
  const type = (text: string): void => {
    setTyped(text);
    setActive(0);
  };
  const go = (target?: string): void => {
    if (target) location.assign(target);
    document.querySelector("main")?.focus({ preventScroll: true });
  };
  const enter = async (): Promise<void> => {
    // Enter may come before the matches do.
    const all = matches ?? (await find(wanted, AbortSignal.timeout(5000)).catch(() => []));
    go(all[active]?.href ?? href("applications", { q: wanted }));
  };
  const onKey = (event: KeyboardEvent): void => {
    const size = matches?.length ?? 0;
    if (event.key === "Enter") void enter();
    else if (event.key === "Escape") go();
    else if (event.key === "ArrowDown" && size > 0) setActive((active + 1) % size);
    else if (event.key === "ArrowUp" && size > 0) setActive((active + size - 1) % size);
    else return;
    event.preventDefault();
  };
  return (
    <div class="search">
      <input
        id="search"
        role="combobox"
        placeholder="Find an application or a cluster"
        aria-label="Search"
        aria-controls="matches"
        aria-expanded={wanted !== ""}
        aria-activedescendant={matches?.[active] && `match-${active}`}
        autocomplete="off"
        maxLength={250}
        value={typed}
        onInput={(it) => type(it.currentTarget.value)}
        onBlur={() => type("")}
        onKeyDown={onKey}
      />
      <ul id="matches" role="listbox" hidden={wanted === ""} onMouseDown={(it) => it.preventDefault()}>
        {matches?.map((it, i) => (
          <li key={it.href} id={`match-${i}`} role="option" aria-selected={i === active} onClick={() => go(it.href)}>
            <b>{it.title}</b>
            <span class="faint">{it.kind}</span>
            <Badge state={it.state} text={it.text} />
          </li>
        ))}
        {!matches?.length && <li class="faint">{found.error ?? (matches ? "Nothing matches." : "Searching…")}</li>}
      </ul>
    </div>
  );
}
