// Each cluster's replicas, drawn to one scale, and its share of the traffic.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { useQuery } from "../../api/query";
import { useClusters } from "../../api/reads";
import { number, percent, sum } from "../../format";
import { Bar, Legend, ReadyOf, replicaParts } from "../../parts/bars";
import { ClusterLink } from "../../parts/links";
import { Message, Notices } from "../../parts/message";
import { Empty, Panel, useFew } from "../../parts/panel";
import { Badge, DRAINED, hasTaint, worstFirst } from "../../parts/state";
import { type AppId, clusterOf } from "../../place";

const FEW = 16;

export function Replicas({ id, status }: { id: AppId; status: Schema["Status"] }): JSX.Element {
  const path = "/v1/namespaces/{namespace}/applications/{application}/traffic";
  const traffic = useQuery((signal) => reply(api.GET(path, { params: { path: id }, signal })), id);
  const routes = traffic.error === undefined ? (traffic.data?.routes ?? []) : [];
  const unserved = routes.filter((route) => route.clusters.every(({ weight }) => weight === 0));
  const cordoned = useClusters({ cordoned: true, pageSize: 200 }).data?.clusters ?? [];
  const { clusters } = status;
  // A short list keeps its order, so that rows do not jump as states change.
  const [shown, more] = useFew(clusters.length > FEW ? worstFirst(clusters) : clusters, FEW);
  const unplaced = status.replicas?.unplaced ?? 0;
  const scale = Math.max(unplaced, ...clusters.map((it) => sum(replicaParts(it.replicas).map(({ count }) => count))));
  const kinds = ["ready", "waiting", "unknown", "unplaced", "leaving"];
  return (
    <Panel title="Replicas by cluster" aside={<Legend kinds={kinds} />}>
      {clusters.length + unplaced === 0 && <Empty>It is in no cluster.</Empty>}
      <Notices texts={unserved.map(({ kind, name }) => `No cluster has a weight for ${kind}/${name}.`)} />
      {traffic.error !== undefined && <Notices prefix="Its traffic cannot be read: " texts={[traffic.error]} />}
      <ul class="lanes">
        {shown.map(({ cluster, replicas, state, message, revision, paused }) => (
          <li key={cluster}>
            <ClusterLink name={cluster} />
            <ReadyOf counts={replicas} />
            <Bar parts={replicaParts(replicas)} scale={scale} pips />
            <span class="faint note">{paused ? "no writes" : revision === "0" ? "removing" : `rev ${revision}`}</span>
            <span class="badges">
              <Badge state={state} />
              {cordoned
                .filter(({ name }) => clusterOf(name) === cluster)
                .map((found) => (
                  <Badge
                    state="STATE_DEGRADED"
                    text={hasTaint(found, DRAINED) ? "Cluster drained" : "Cluster cordoned"}
                  />
                ))}
            </span>
            {routes.map((route) => (
              <TrafficShare route={route} cluster={cluster} />
            ))}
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

function TrafficShare({ route, cluster }: { route: Schema["Route"]; cluster: string }): JSX.Element | null {
  const own = route.clusters.find((weight) => weight.cluster === cluster);
  if (!own) return null;
  return (
    <p class="traffic">
      <b>{percent(own.weight, sum(route.clusters.map(({ weight }) => weight)))}</b> of the traffic to {route.kind}/
      {route.name}
      {own.message && <Message text={`: ${own.message}`} />}
    </p>
  );
}
