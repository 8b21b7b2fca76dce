// What an admin can do to a cluster.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../api/client";
import { useRole } from "../api/roles";
import { count, number, percent, sum } from "../format";
import { Forecast } from "../parts/forecast";
import { AppLink } from "../parts/links";
import { Table } from "../parts/listing";
import { Empty, useFew } from "../parts/panel";
import { Badge, CORDONED, DRAINED, hasTaint } from "../parts/state";
import { clusterOf } from "../place";
import { Action, Confirmation, type Proposal } from "./action";

/** A change to the two taints that Skerry itself defines. */
interface TaintChange {
  label: string;
  effect: string;
  remove: string[];
  add: Schema["Taint"][];
}

const CORDON: TaintChange = {
  label: "Cordon",
  effect: "It would take nothing new. What runs there would stay.",
  remove: [CORDONED],
  add: [{ key: CORDONED, value: "", effect: "NoSchedule" }],
};
const DRAIN: TaintChange = {
  label: "Drain",
  effect: "Its applications would move. Each replica would stop only once its replacement is ready.",
  remove: [DRAINED],
  add: [{ key: DRAINED, value: "", effect: "NoExecute" }],
};
const UNCORDON: TaintChange = {
  label: "Uncordon",
  effect: "It would take applications again.",
  remove: [CORDONED, DRAINED],
  add: [],
};

export function ClusterActions({ cluster }: { cluster: Schema["Cluster"] }): JSX.Element | null {
  if (!useRole("ROLE_ADMIN")) return null;
  const name = clusterOf(cluster.name);
  const isDrained = hasTaint(cluster, DRAINED);
  const taintAction = (change: TaintChange): JSX.Element => (
    <Action label={change.label} title={`${change.label} ${name}`}>
      <Confirmation propose={(signal) => proposeTaints(name, change, signal)} />
    </Action>
  );
  const divert = cluster.diverted ? "Undivert" : "Divert";
  return (
    <div class="actions" role="group" aria-label="Actions">
      {taintAction(isDrained || hasTaint(cluster, CORDONED) ? UNCORDON : CORDON)}
      {!isDrained && taintAction(DRAIN)}
      <Action label={divert} title={`${divert} ${name}`}>
        <Confirmation propose={(signal) => proposeDiversion(name, cluster.diverted, signal)} />
      </Action>
    </div>
  );
}

async function proposeTaints(name: string, change: TaintChange, signal: AbortSignal): Promise<Proposal> {
  const present = await reply(api.GET("/v1/clusters/{cluster}", { params: { path: { cluster: name } }, signal }));
  const kept = present.spec?.taints.filter((taint) => !change.remove.includes(taint.key)) ?? [];
  const spec = { ...present.spec, taints: [...kept, ...change.add] };
  const cluster = { name: present.name, labels: present.labels, spec };
  const update = { cluster: { ...cluster, etag: present.etag }, updateMask: "spec" };
  const [forecast] = await Promise.all([
    reply(api.POST("/v1/fleet:simulate", { body: { cluster }, signal })),
    api.POST("/v1/clusters:update", { body: { ...update, validateOnly: true, confirm: true }, signal }),
  ]);
  const { needsConfirmation, removed, fleetReplicas } = forecast;
  return {
    preview: (
      <>
        <p>{change.effect}</p>
        {needsConfirmation && (
          <p class="notice failed">
            This takes {number(removed)} of the fleet's {count(fleetReplicas, "replica")} from their clusters.
          </p>
        )}
        <Forecast forecast={forecast} success="Moves" />
      </>
    ),
    commit: () => api.POST("/v1/clusters:update", { body: { ...update, confirm: needsConfirmation } }),
  };
}

async function proposeDiversion(cluster: string, undivert: boolean, signal: AbortSignal): Promise<Proposal> {
  const body = { name: `clusters/${cluster}`, undivert };
  await api.POST("/v1/clusters:divert", { body: { ...body, validateOnly: true }, signal });
  const routes: Schema["RouteForecast"][] = [];
  let pageToken = "";
  do {
    const params = { query: { cluster, undivert, pageSize: 1000, pageToken } };
    const page: Schema["ForecastDiversionResponse"] = await reply(api.GET("/v1/traffic:forecast", { params, signal }));
    routes.push(...page.routes);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return {
    preview: <Diversion cluster={cluster} routes={routes} />,
    commit: () => api.POST("/v1/clusters:divert", { body }),
  };
}

function share(cluster: string, route?: Schema["Route"]): string {
  const weights = route?.clusters ?? [];
  const own = weights.find((weight) => weight.cluster === cluster)?.weight ?? 0;
  return percent(own, sum(weights.map(({ weight }) => weight)));
}

function Diversion({ cluster, routes }: { cluster: string; routes: Schema["RouteForecast"][] }): JSX.Element {
  const [shown, more] = useFew(
    routes.toSorted((a, b) => Number(b.refused) - Number(a.refused)),
    12,
  );
  if (routes.length === 0) return <Empty>No application has a route in this cluster.</Empty>;
  return (
    <>
      <p>The weights of {count(routes.length, "route")} would follow at once. No replica would move.</p>
      <Table columns={["Application", "Route", "Traffic here"]}>
        {shown.map(({ application, now, then, refused }) => (
          <tr>
            <td class="subject">
              <AppLink name={application} />
            </td>
            <td class="subject">{`${now?.kind}/${now?.name}`}</td>
            <td class="wide">
              {share(cluster, now)} → {share(cluster, then)}{" "}
              {refused && <Badge state="STATE_DEGRADED" text="No other cluster serves it" />}
            </td>
          </tr>
        ))}
      </Table>
      {more}
    </>
  );
}
