// Replicas and room as pictures.

import type { JSX } from "preact";

import type { Schema } from "../api/client";
import { bytes, cores, number, sum } from "../format";

export interface Part {
  /** A class, and what the legend calls it. */
  kind: string;
  count: number;
  /** It is beyond the total that the other parts add up to. */
  isExtra?: boolean;
}

/** Up to this many, each is drawn. */
const MOST_PIPS = 40;

const nameOf = (kind: string): string => kind.replace("-", " ");

export const describe = (parts: Part[]): string =>
  parts.map((part) => `${number(part.count)} ${nameOf(part.kind)}`).join(", ") || "none";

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

/** The first five kinds add up to the replicas that are wanted. The last two are beyond those. */
export function replicaParts(counts?: Schema["ReplicaCounts"]): Part[] {
  const { desired = 0, ready = 0, unknown = 0, unplaced = 0 } = counts ?? {};
  const placed = desired - unplaced;
  const inPlace = Math.min(ready, placed);
  // These stay where they are, since their replacements are unplaced.
  const blocked = readyAndWanted(counts) - inPlace;
  const wantedUnknown = Math.min(unknown, placed - inPlace);
  return [
    { kind: "ready", count: inPlace },
    { kind: "blocked", count: blocked },
    { kind: "unknown", count: wantedUnknown },
    { kind: "waiting", count: placed - inPlace - wantedUnknown },
    { kind: "unplaced", count: unplaced - blocked },
    { kind: "leaving", count: ready - inPlace - blocked, isExtra: true },
    { kind: "left-behind", count: unknown - wantedUnknown, isExtra: true },
  ];
}

export const readyAndWanted = (counts?: Schema["ReplicaCounts"]): number =>
  Math.min(counts?.ready ?? 0, counts?.desired ?? 0);

export function ReadyOf({ counts }: { counts?: Schema["ReplicaCounts"] }): JSX.Element {
  const parts = replicaParts(counts).filter((part) => part.count > 0);
  if (parts.length === 0) return <span class="ratio">no replicas counted</span>;
  const extra = parts.filter((part) => part.isExtra);
  const desired = counts?.desired ?? 0;
  return (
    <span class="ratio">
      {desired > 0 && (
        <>
          <b>{number(readyAndWanted(counts))}</b>/{number(desired)}
          {extra.length > 0 && " + "}
        </>
      )}
      {extra.length > 0 && describe(extra)}
    </span>
  );
}

export function Legend({ kinds }: { kinds: string[] }): JSX.Element {
  return (
    <ul class="legend">
      {kinds.map((kind) => (
        <li key={kind}>
          <i class={kind} />
          {nameOf(kind)}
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

interface MeterProps {
  room?: Schema["Room"];
  of: keyof typeof RESOURCES;
  /** Leave out the words. */
  brief?: boolean;
  /** The cluster cannot be seen now. */
  isOld?: boolean;
}

export function Meter(props: MeterProps): JSX.Element {
  const { name, amount } = RESOURCES[props.of];
  const [all, used] = [
    Number(props.room?.allocatable?.[props.of] ?? 0),
    Number(props.room?.requested?.[props.of] ?? 0),
  ];
  const [share, free] = [all > 0 ? used / all : 0, Math.max(all - used, 0)];
  const detail = all > 0 ? `${amount(used)} requested · ${amount(free)} free` : "no nodes seen";
  return (
    <span
      class={props.brief ? "meter brief" : "meter"}
      title={`${name}: ${detail}${props.isOld ? ", as last seen" : ""}`}
    >
      {!props.brief && <span class="name">{name}</span>}
      {!props.brief && <span class="detail">{detail}</span>}
      <Fullness share={share} isOld={props.isOld} />
      <span class="share">{all > 0 ? `${Math.round(share * 100)}%` : "–"}</span>
    </span>
  );
}

/** `share` is from 0 to 1. */
export function Fullness({ share, isOld }: { share: number; isOld?: boolean }): JSX.Element {
  const current = share > 0.9 ? "tight" : "used";
  return (
    <span class="bar" aria-hidden="true">
      {share > 0 && <i class={isOld ? "unknown" : current} style={{ width: `${Math.min(share * 100, 100)}%` }} />}
    </span>
  );
}
