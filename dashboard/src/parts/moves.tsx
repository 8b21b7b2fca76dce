// What changes between two divisions of a workload's replicas.

import type { JSX } from "preact";

import { number } from "../format";

type Counts = Record<string, number>;

const SHOWN = 12;

export function Moves({ before, after }: { before: Counts; after: Counts }): JSX.Element {
  // As maps, since a cluster may be called "constructor".
  const [old, now] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  const all = [...new Set([...old.keys(), ...now.keys()])].sort();
  const moves = all.map((cluster) => ({ cluster, from: old.get(cluster) ?? 0, to: now.get(cluster) ?? 0 }));
  const changed = moves.filter(({ from, to }) => from !== to);
  return (
    <span class="moves">
      {changed.slice(0, SHOWN).map(({ cluster, from, to }) => (
        <span key={cluster} class={to > from ? "move up" : "move down"}>
          {cluster} <b>{`${number(from)} → ${number(to)}`}</b>
        </span>
      ))}
      {changed.length > SHOWN && <span class="faint">and {number(changed.length - SHOWN)} more</span>}
    </span>
  );
}

export function differ(before: Counts, after: Counts): boolean {
  const held = (counts: Counts): string[] => Object.entries(counts).flatMap(([name, n]) => (n ? `${name}=${n}` : []));
  return held(before).sort().join() !== held(after).sort().join();
}
