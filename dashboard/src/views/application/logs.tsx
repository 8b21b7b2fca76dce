// The logs of the application's containers, merged by time.

import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import { api, type Schema } from "../../api/client";
import { Chip, TextFilter, Toggle, useParameter } from "../../parts/listing";
import { Inspection, type Subject, useReading } from "./inspection";

type Line = Schema["LogLine"];

const MOST_SHOWN = 1000;

export function Logs({ id, clusters }: Subject): JSX.Element {
  const route = "/v1/namespaces/{namespace}/applications/{application}/logs";
  const mode = useParameter("mode");
  const pod = useParameter("pod");
  const wanted = useParameter("q")?.toLowerCase() ?? "";
  const query = { cluster: useParameter("in"), pod, follow: mode === "follow", previous: mode === "previous" };
  const reading = useReading(
    (signal) => api.GET(route, { params: { path: id, query }, signal, parseAs: "stream" }),
    "lines",
    [id, query],
  );
  const matching = reading.items.filter(({ text }) => text.toLowerCase().includes(wanted));
  const filters = (
    <>
      <TextFilter name="q" label="Filter these lines" />
      {pod && <Chip name="pod" label={pod} />}
      <Toggle name="mode" value="follow">
        Follow
      </Toggle>
      <Toggle name="mode" value="previous">
        Before the last restart
      </Toggle>
    </>
  );
  return (
    <Inspection title="Logs" clusters={clusters} reading={reading} isFollowing={query.follow} filters={filters}>
      <p class="faint">
        From the last 100 lines of each container{matching.length > MOST_SHOWN && ", the newest 1,000"}.
        {matching.length === 0 && " None matches."}
      </p>
      <Lines lines={matching.sort((a, b) => Date.parse(a.time ?? "") - Date.parse(b.time ?? "")).slice(-MOST_SHOWN)} />
    </Inspection>
  );
}

function Lines({ lines }: { lines: Line[] }): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  // It stays at the end as lines come, unless the reader has scrolled up.
  const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = box.current ?? {};
  const wasAtEnd = scrollHeight - scrollTop - clientHeight < 40;
  useLayoutEffect(() => {
    if (wasAtEnd) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  return (
    <div ref={box} class="logs" role="log" aria-live="off" aria-label="Lines" tabIndex={0}>
      {lines.map(({ time, cluster, pod, container, text }) => (
        <p>
          <span class="faint">{`${time ? new Date(time).toLocaleTimeString() : ""} ${cluster} ${pod} ${container}`}</span>{" "}
          {text}
        </p>
      ))}
    </div>
  );
}
