// Finds an application or a cluster from anywhere.

import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { api, reply } from "../api/client";
import { ONCE, useQuery } from "../api/query";
import { count, word } from "../format";
import { useSettled } from "../parts/listing";
import { Badge, type Condition, conditions } from "../parts/state";
import { appHref, appOf, clusterHref, clusterOf, href } from "../place";

interface Match {
  href: string;
  title: string;
  kind?: string;
  condition?: Condition;
  /** Its name is what was typed. */
  isExact?: boolean;
}

async function find(typed: string, signal: AbortSignal): Promise<Match[]> {
  if (typed === "") return [];
  const params = { query: { query: typed, pageSize: 6, bestMatchFirst: true } };
  const [applications, clusters] = await Promise.all([
    reply(api.GET("/v1/statuses", { params, signal })),
    reply(api.GET("/v1/clusters", { params, signal })),
  ]);
  const wanted = typed.toLowerCase();
  const matches: Match[] = [];
  for (const { name, state } of applications.statuses) {
    const id = appOf(name);
    const title = `${id.namespace}/${id.application}`;
    const isExact = wanted === title || wanted === id.application;
    matches.push({ href: appHref(id), title, kind: "application", condition: { state, text: word(state) }, isExact });
  }
  if (applications.nextPageToken) {
    matches.push({
      href: href("applications", { q: typed }),
      title: `All ${count(applications.totalSize, "application")} ›`,
    });
  }
  for (const cluster of clusters.clusters) {
    const title = clusterOf(cluster.name);
    const [condition] = conditions(cluster);
    matches.push({ href: clusterHref(title), title, kind: "cluster", condition, isExact: wanted === title });
  }
  if (clusters.nextPageToken) {
    matches.push({ href: href("clusters", { q: typed }), title: `All ${count(clusters.totalSize, "cluster")} ›` });
  }
  return matches.toSorted((a, b) => Number(b.isExact ?? false) - Number(a.isExact ?? false));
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
      <ul
        id="matches"
        role="listbox"
        aria-label="Matches"
        hidden={wanted === ""}
        onMouseDown={(it) => it.preventDefault()}
      >
        {matches?.map((it, i) => (
          <li key={it.href} id={`match-${i}`} role="option" aria-selected={i === active} onClick={() => go(it.href)}>
            <b>{it.title}</b>
            <span class="faint">{it.kind}</span>
            {it.condition && <Badge {...it.condition} />}
          </li>
        ))}
        {!matches?.length && (
          <li class="faint" role="option" aria-disabled="true">
            {found.error ?? (matches ? "Nothing matches." : "Searching…")}
          </li>
        )}
      </ul>
    </div>
  );
}
