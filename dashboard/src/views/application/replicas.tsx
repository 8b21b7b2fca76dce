// Each cluster's replicas, drawn to one scale.

import type { JSX } from "preact";

import type { Schema } from "../../api/client";
import { number, sum } from "../../format";
import { Bar, Legend, ReadyOf, replicaParts } from "../../parts/bars";
import { ClusterLink } from "../../parts/links";
import { Message } from "../../parts/message";
import { Empty, Panel, useFew } from "../../parts/panel";
import { Badge, worstFirst } from "../../parts/state";

const FEW = 16;

export function Replicas({ status }: { status: Schema["Status"] }): JSX.Element {
  const { clusters } = status;
  // A short list keeps its order, so that rows do not jump as states change.
  const [shown, more] = useFew(clusters.length > FEW ? worstFirst(clusters) : clusters, FEW);
  const unplaced = status.replicas?.unplaced ?? 0;
  const scale = Math.max(unplaced, ...clusters.map((it) => sum(replicaParts(it.replicas).map(({ count }) => count))));
  const kinds = ["ready", "waiting", "unknown", "leaving", "unplaced"];
  return (
    <Panel title="Replicas by cluster" aside={<Legend kinds={kinds} />}>
      {clusters.length + unplaced === 0 && <Empty>It is in no cluster.</Empty>}
      <ul class="lanes">
        {shown.map(({ cluster, replicas, state, message, revision, paused }) => (
          <li key={cluster}>
            <ClusterLink name={cluster} />
            <ReadyOf counts={replicas} />
            <Bar parts={replicaParts(replicas)} scale={scale} pips />
            <span class="faint">{paused ? "no writes" : revision === "0" ? "removing" : `rev ${revision}`}</span>
            <Badge state={state} />
            {message && (
              <p>
                <Message text={message} />
              </p>
            )}
          </li>
        ))}
        {unplaced > 0 && (
          <li>
            <span class="faint">Nowhere</span>
            <span class="ratio">{number(unplaced)}</span>
            <Bar parts={[{ kind: "unplaced", count: unplaced }]} scale={scale} pips />
            <span />
            <Badge state="STATE_DEGRADED" text="Unplaced" />
          </li>
        )}
      </ul>
      {more}
    </Panel>
  );
}
