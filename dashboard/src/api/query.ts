// Reads something, and keeps it fresh for as long as a component shows it.

import { useLayoutEffect, useState } from "preact/hooks";

import { reason, Refusal } from "./client";
import { changes, sleep, visible } from "./live";

/** With both `data` and `error`, it is stale. */
export interface Query<T> {
  data?: T;
  /** When `data` was read. */
  time?: number;
  error?: string;
  /** Of the HTTP reply that failed. */
  code?: number;
}

/** Milliseconds between readings: at least, and at most. Room, and the expiry of a status, come with no event. */
type Pace = readonly [least: number, most: number];

export const QUICK: Pace = [500, 4000];
/** For what the planner must work out. */
export const SLOW: Pace = [15_000, 30_000];
/** For what never changes. */
export const ONCE: Pace = [Infinity, Infinity];

const DEADLINE_MS = 30_000;
const RETRY: Pace = [1000, 2000];

type Load<T> = (signal: AbortSignal) => Promise<T>;

async function keepReading<T>(load: Load<T>, pace: Pace, left: AbortSignal, show: (it: Query<T>) => void) {
  for (let query: Query<T> = {}; ;) {
    const [seen, started] = [changes.value, Date.now()];
    try {
      query = { data: await load(AbortSignal.any([left, AbortSignal.timeout(DEADLINE_MS)])), time: started };
    } catch (error) {
      const code = error instanceof Refusal ? error.code : undefined;
      query = { ...(code === 403 || code === 404 ? {} : query), error: reason(error), code };
    }
    if (left.aborted) return;
    show(query);
    const [least, most] = query.error === undefined || query.code === 403 ? pace : query.code === 404 ? QUICK : RETRY;
    if (least === Infinity) return;
    // A server that is slow is asked less often.
    await sleep(Math.max(least, Math.min(3 * (Date.now() - started), most)));
    const due = new AbortController();
    const timer = setTimeout(() => due.abort(), most - least);
    await changes.until((it) => it !== seen, due.signal);
    clearTimeout(timer);
    await visible.until((it) => it, left);
  }
}

/** It starts again when `inputs` change. What was read stays meanwhile, so views of different things need a `key`. */
export function useQuery<T>(load: Load<T>, inputs: unknown, pace: Pace = QUICK): Query<T> {
  const [query, setQuery] = useState<Query<T>>({});
  useLayoutEffect(() => {
    const left = new AbortController();
    void keepReading(load, pace, left.signal, setQuery);
    return () => left.abort();
  }, [JSON.stringify(inputs)]);
  return query;
}
