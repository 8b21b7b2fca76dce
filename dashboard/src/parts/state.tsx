// States, each with a word and a shape as well as a colour.

import type { JSX } from "preact";

import type { Schema } from "../api/client";
import { word } from "../format";

export type State = Schema["State"];

export const WORST_FIRST: State[] = [
  "STATE_FAILED",
  "STATE_DEGRADED",
  "STATE_UNKNOWN",
  "STATE_PROGRESSING",
  "STATE_DELETING",
  "STATE_APPLIED",
  "STATE_READY",
];

export const tone = (state: State): string => word(state).toLowerCase();

export function worstFirst<T extends { state: State }>(all: T[]): T[] {
  return all.toSorted((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state));
}

export function Badge({ state, text }: { state: State; text?: string }): JSX.Element {
  return <span class={`badge ${tone(state)}`}>{text ?? word(state)}</span>;
}

/** The states that call for someone. */
export const TROUBLE: State[] = ["STATE_FAILED", "STATE_DEGRADED", "STATE_UNKNOWN"];

export const CORDONED = "skerry.dev/cordoned";
export const DRAINED = "skerry.dev/drained";

export const hasTaint = ({ spec }: Schema["Cluster"], key: string): boolean =>
  spec?.taints.some((taint) => taint.key === key) ?? false;

export interface Condition {
  state: State;
  text: string;
}

/** All that is unusual about a cluster, worst first. It is "Ready" only if nothing is. */
export function conditions(cluster: Schema["Cluster"]): [Condition, ...Condition[]] {
  const unusual: Condition[] = [];
  if (hasTaint(cluster, DRAINED)) unusual.push({ state: "STATE_DEGRADED", text: "Drained" });
  else if (hasTaint(cluster, CORDONED)) unusual.push({ state: "STATE_DEGRADED", text: "Cordoned" });
  if (cluster.diverted) unusual.push({ state: "STATE_DEGRADED", text: "Diverted" });
  if (cluster.unreadable) unusual.push({ state: "STATE_UNKNOWN", text: "Needs a newer release" });
  const seen = health(cluster);
  const [first, ...others] = unusual;
  return first && seen.state === "STATE_READY" ? [first, ...others] : [seen, ...unusual];
}

export function ClusterBadges({ cluster }: { cluster: Schema["Cluster"] }): JSX.Element {
  return (
    <span class="badges">
      {conditions(cluster).map(({ state, text }) => (
        <Badge key={text} state={state} text={text} />
      ))}
    </span>
  );
}

/** How well Skerry sees a cluster. */
export function health({ health }: Schema["Cluster"]): { state: State; text: string; message: string } {
  if (!health?.ready) return { state: "STATE_FAILED", text: "Unreachable", message: health?.message ?? "" };
  const message = Object.entries(health.failedWatches).map(([kind, why]) => `cannot watch ${kind}: ${why}`);
  return message.length > 0
    ? { state: "STATE_DEGRADED", text: "Partly seen", message: message.join("; ") }
    : { state: "STATE_READY", text: "Ready", message: "" };
}
