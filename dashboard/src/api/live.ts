// One watch for each page. It only says that something has changed: what is shown is then read again, a page at a time.

import { useEffect } from "preact/hooks";

import { Cell } from "../cell";
import { api, reason, reply, type Schema } from "./client";
import { codeOf, messages } from "./http";

export type Link = { state: "connecting" | "live" | "forbidden" } | { state: "lost"; why: string };

const FORBIDDEN = "your roles do not allow it";
const SILENT = "Skerry has fallen silent";
/** The server sends a line at least every 10 s. */
const SILENCE_MS = 25_000;

export const link = new Cell<Link>({ state: "connecting" });
/** Rises with each change, and each time the watch opens. */
export const changes = new Cell(0);
/** A hidden tab rests. Without TLS, a browser has only six connections for all its tabs. */
export const visible = new Cell(!document.hidden);

document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Returns why it ended. */
async function follow(parent: string, left: AbortSignal): Promise<string> {
  const end = new AbortController();
  const signal = AbortSignal.any([left, end.signal]);
  let silence = setTimeout(() => end.abort(SILENT), SILENCE_MS);
  void visible.until((it) => !it, signal).then(() => end.abort());
  try {
    const params = { query: { parent, changesOnly: true } };
    const body = await reply(api.GET("/v1/statuses:watch", { params, signal, parseAs: "stream" }));
    let isFirst = true;
    for await (const batch of messages<Schema["WatchStatusesResponse"]>(body)) {
      clearTimeout(silence);
      silence = setTimeout(() => end.abort(SILENT), SILENCE_MS);
      if (isFirst) link.set({ state: "live" });
      // After the database restarts the watch lists everything, which is not wanted here.
      if (batch.position?.reset) return "the database restarted";
      if (isFirst || batch.statuses.length + batch.removed.length > 0) changes.set(changes.value + 1);
      isFirst = false;
    }
    return "the connection ended";
  } catch (error) {
    if (codeOf(error) === 403) return FORBIDDEN;
    return end.signal.reason === SILENT ? SILENT : reason(error);
  } finally {
    clearTimeout(silence);
    end.abort();
  }
}

async function keepFollowing(parent: string, left: AbortSignal): Promise<void> {
  for (let failures = 0; ; failures++) {
    await visible.until((it) => it, left);
    const why = await follow(parent, left);
    if (left.aborted) return;
    // A replica that is replaced is no news, if the next one answers.
    if (link.value.state === "live" || !visible.value) failures = 0;
    const isNews = failures > 0 || why === SILENT || link.value.state === "lost";
    if (why === FORBIDDEN) link.set({ state: "forbidden" });
    else link.set(isNews ? { state: "lost", why } : { state: "connecting" });
    await sleep(Math.min(250 * 2 ** failures, 4000) * (1 + Math.random() / 2));
  }
}

/** `parent` is an application's name, or empty for all. */
export function useLive(parent: string): void {
  useEffect(() => {
    const left = new AbortController();
    void keepFollowing(parent, left.signal);
    return () => left.abort();
  }, [parent]);
}
