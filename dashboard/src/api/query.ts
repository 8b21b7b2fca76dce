// Reads something, and keeps it fresh for as long as a component shows it.

import { useLayoutEffect, useState } from "preact/hooks";

import { codeOf, reason } from "./http";
import { changes, sleep, visible } from "./live";

/** With both `data` and `error`, it is stale. */
export interface Query<T> {
  data?: T;
  /** When `data` was read. */
  time?: number;
  error?: string;
  /** Of the HTTP reply that failed. */
  code?: number;
  /** What is shown is from before a sleep, or for other inputs, and is being read again. */
  isBehind?: boolean;
}

export const isCurrent = (query: Query<unknown>): boolean =>
  query.data !== undefined && query.error === undefined && !query.isBehind;

/** Milliseconds between readings: at least, and at most. Room, and the expiry of a status, come with no event. */
type Pace = readonly [least: number, most: number];

export const QUICK: Pace = [500, 4000];
/** For what the planner must work out. */
export const SLOW: Pace = [15_000, 30_000];
/** For what never changes. */
export const ONCE: Pace = [Infinity, Infinity];

const DEADLINE_MS = 30_000;
const LONGEST_RETRY_MS = 15_000;

type Load<T> = (signal: AbortSignal) => Promise<T>;

async function keepReading<T>(load: Load<T>, pace: Pace, left: AbortSignal, show: (it: Query<T>) => void) {
  const hasLeft = (): boolean => left.aborted;
  for (let query: Query<T> = {}, failures = 0; ;) {
    const [seen, started] = [changes.value, Date.now()];
    try {
      query = { data: await load(AbortSignal.any([left, AbortSignal.timeout(DEADLINE_MS)])), time: started };
    } catch (error) {
      const code = codeOf(error);
      query = { ...(code === 403 || code === 404 ? {} : query), error: reason(error), code };
    }
    if (hasLeft()) return;
    show(query);
    const isAnswered = query.error === undefined || [400, 403, 404].includes(query.code ?? 0);
    failures = isAnswered ? 0 : failures + 1;
    const retry = Math.min(500 * 2 ** failures, pace[1], LONGEST_RETRY_MS);
    const [least, most] = isAnswered ? pace : [retry, retry];
    if (least === Infinity) return;
    // A server that is slow is asked less often.
    await sleep(Math.max(least, Math.min(3 * (Date.now() - started), most)));
    const due = new AbortController();
    const timer = setTimeout(() => due.abort(), most - least);
    await changes.until((it) => it !== seen, due.signal);
    clearTimeout(timer);
    if (!visible.value && !hasLeft()) show({ ...query, isBehind: true });
    await visible.until((it) => it, left);
  }
}

/** It starts again when `inputs` change. What was read stays meanwhile, marked as behind. */
export function useQuery<T>(load: Load<T>, inputs: unknown, pace: Pace = QUICK): Query<T> {
  const [query, setQuery] = useState<Query<T>>({});
  useLayoutEffect(() => {
    const left = new AbortController();
    setQuery(({ data, time }) => ({ data, time, isBehind: true }));
    void keepReading(load, pace, left.signal, setQuery);
    return () => left.abort();
  }, [JSON.stringify(inputs)]);
  return query;
}
