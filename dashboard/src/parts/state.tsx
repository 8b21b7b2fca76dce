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

export function health({ health }: Schema["Cluster"]): { state: State; text: string; message: string } {
  if (!health?.ready) return { state: "STATE_FAILED", text: "Unreachable", message: health?.message ?? "" };
  const message = Object.entries(health.failedWatches).map(([kind, why]) => `cannot watch ${kind}: ${why}`);
  return message.length > 0
    ? { state: "STATE_DEGRADED", text: "Partly seen", message: message.join("; ") }
    : { state: "STATE_READY", text: "Ready", message: "" };
}
