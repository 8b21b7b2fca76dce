// What the tabs of pods, events and logs share. Each reading goes to the clusters and is audited, so none repeats by
// itself.

import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

import { reason, reply, type Schema } from "../../api/client";
import { messages } from "../../api/http";
import { Ago } from "../../parts/ago";
import { useParameter } from "../../parts/listing";
import { Notices, Sentence } from "../../parts/message";
import { Empty, Loading, Panel } from "../../parts/panel";
import { type AppId, refine } from "../../place";

export interface Subject {
  id: AppId;
  clusters: string[];
}

/** What has come of a streamed reply so far. */
export interface Reading<Item> {
  items: Item[];
  /** The earliest items were dropped, to keep the page quick. */
  isCut: boolean;
  problems: string[];
  isDone: boolean;
  error?: string;
  time: number;
  refresh: () => void;
}

/** A message of one of the streams. It has `problems`, and one of the other lists. */
type Batch = Schema["StreamPodsResponse"] & Schema["StreamEventsResponse"] & Schema["StreamLogsResponse"];

const MOST_ITEMS = 5000;

export function useReading<Field extends keyof Batch>(
  open: (signal: AbortSignal) => Promise<{ data?: ReadableStream<BufferSource> | null }>,
  field: Field,
  inputs: unknown,
): Reading<Batch[Field][number]> {
  type Item = Batch[Field][number];
  const [attempt, setAttempt] = useState(0);
  const empty = (): Reading<Item> => {
    const refresh = (): void => setAttempt((count) => count + 1);
    return { items: [], isCut: false, problems: [], isDone: false, time: Date.now(), refresh };
  };
  const [reading, setReading] = useState(empty);
  useLayoutEffect(() => {
    const left = new AbortController();
    let current = empty();
    const update = (changes: Partial<Reading<Item>>): void => {
      current = { ...current, ...changes };
      if (!left.signal.aborted) setReading(current);
    };
    const read = async (): Promise<void> => {
      for await (const batch of messages<Batch>(await reply(open(left.signal)))) {
        const items = [...current.items, ...(batch[field] as Item[])];
        const problems = batch.problems.map(({ cluster, message }) => `${cluster}: ${message}`);
        update({
          items: items.slice(-MOST_ITEMS),
          isCut: current.isCut || items.length > MOST_ITEMS,
          problems: [...new Set([...current.problems, ...problems])],
          time: Date.now(),
        });
      }
    };
    update({});
    read().then(
      () => update({ isDone: true }),
      (error: unknown) => update({ isDone: true, error: reason(error) }),
    );
    return () => left.abort();
  }, [JSON.stringify(inputs), attempt]);
  return reading;
}

interface Props {
  title: string;
  clusters: string[];
  reading: Reading<unknown>;
  /** The stream stays open. */
  isFollowing?: boolean;
  filters?: ComponentChildren;
  children: ComponentChildren;
}

export function Inspection({ title, clusters, reading, isFollowing, filters, children }: Props): JSX.Element {
  const { items, isCut, problems, isDone, error, time, refresh } = reading;
  const noun = title.toLowerCase();
  const isPartial = error !== undefined || problems.length > 0;
  const aside = (
    <span class="faint">
      {isDone ? (
        <>
          Read <Ago time={time} />
        </>
      ) : isFollowing ? (
        "Following"
      ) : (
        "Reading…"
      )}
    </span>
  );
  return (
    <Panel title={title} aside={aside}>
      <div class="filters">
        <select
          aria-label="Cluster"
          value={useParameter("in") ?? ""}
          onChange={(event) => refine({ in: event.currentTarget.value || undefined })}
        >
          <option value="">Every cluster</option>
          {clusters.map((cluster) => (
            <option key={cluster}>{cluster}</option>
          ))}
        </select>
        {filters}
        <button onClick={refresh}>Refresh</button>
      </div>
      {error !== undefined && (
        <p class="notice failed" role="status">
          The reading stopped: <Sentence text={error} />
        </p>
      )}
      <Notices prefix="Could not read " texts={problems} />
      {isCut && (
        <p class="notice">Only the last 5,000 to arrive are kept. Choose a cluster, or use the command line.</p>
      )}
      {items.length > 0 && children}
      {items.length === 0 && !isDone && !isPartial && (isFollowing ? <Empty>None yet.</Empty> : <Loading />)}
      {items.length === 0 && isDone && !isPartial && <Empty>The clusters have no such {noun}.</Empty>}
    </Panel>
  );
}
