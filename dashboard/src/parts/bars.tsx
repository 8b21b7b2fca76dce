// Replicas and room as pictures.

import type { JSX } from "preact";

import type { Schema } from "../api/client";
import { bytes, cores, number, sum } from "../format";

export interface Part {
  /** A class, and what the legend calls it. */
  kind: string;
  count: number;
}

/** Up to this many, each is drawn. */
const MOST_PIPS = 40;

const describe = (parts: Part[]): string => parts.map((it) => `${number(it.count)} ${it.kind}`).join(", ") || "none";

/** `scale` is the count that fills the width. With `pips`, a small count is drawn one by one. */
export function Bar(props: { parts: Part[]; scale?: number; pips?: boolean }): JSX.Element {
  const parts = props.parts.filter((it) => it.count > 0);
  const total = sum(parts.map((it) => it.count));
  const scale = props.scale ?? total;
  const isEach = props.pips && scale <= MOST_PIPS;
  return (
    <span class={isEach ? "pips" : "bar"} role="img" aria-label={describe(parts)} title={describe(parts)}>
      {parts.map(({ kind, count }) =>
        isEach ? (
          Array.from({ length: count }, () => <i class={kind} />)
        ) : (
          <i class={kind} style={{ width: `${(100 * count) / scale}%` }} />
        ),
      )}
    </span>
  );
}

export function replicaParts(counts?: Schema["ReplicaCounts"]): Part[] {
  const { desired = 0, ready = 0, unknown = 0, unplaced = 0 } = counts ?? {};
  const placed = desired - unplaced;
  return [
    { kind: "ready", count: Math.min(ready, placed) },
    { kind: "leaving", count: Math.max(ready - placed, 0) },
    { kind: "unknown", count: unknown },
    { kind: "waiting", count: Math.max(placed - ready - unknown, 0) },
    { kind: "unplaced", count: unplaced },
  ];
}

export function ReadyOf({ counts }: { counts?: Schema["ReplicaCounts"] }): JSX.Element {
  return (
    <span class="ratio">
      <b>{number(counts?.ready ?? 0)}</b>/{number(counts?.desired ?? 0)}
    </span>
  );
}

export function Legend({ kinds }: { kinds: string[] }): JSX.Element {
  return (
    <ul class="legend">
      {kinds.map((kind) => (
        <li key={kind}>
          <i class={kind} />
          {kind}
        </li>
      ))}
    </ul>
  );
}

const RESOURCES = {
  cpuMillis: { name: "CPU", amount: cores },
  memoryBytes: { name: "Memory", amount: bytes },
  pods: { name: "Pods", amount: number },
};

/** `brief` leaves out the words. */
export function Meter(props: { room?: Schema["Room"]; of: keyof typeof RESOURCES; brief?: boolean }): JSX.Element {
  const { name, amount } = RESOURCES[props.of];
  const [all, used] = [
    Number(props.room?.allocatable?.[props.of] ?? 0),
    Number(props.room?.requested?.[props.of] ?? 0),
  ];
  const [share, free] = [all > 0 ? used / all : 0, Math.max(all - used, 0)];
  const detail = all > 0 ? `${amount(used)} requested · ${amount(free)} free` : "no nodes seen";
  return (
    <span class={props.brief ? "meter brief" : "meter"} title={`${name}: ${detail}`}>
      {!props.brief && <span class="name">{name}</span>}
      {!props.brief && <span class="detail">{detail}</span>}
      <Bar
        parts={[{ kind: share > 0.9 ? "tight" : "used", count: Math.min(Math.ceil(share * 100), 100) }]}
        scale={100}
      />
      <span class="share">{all > 0 ? `${Math.round(share * 100)}%` : "–"}</span>
    </span>
  );
}
