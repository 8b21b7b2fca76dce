// What needs someone, most urgent first: Skerry's own services and brakes, then clusters, then applications.

import type { ComponentChildren, JSX } from "preact";

import type { Schema } from "../../api/client";
import { isCurrent, type Query } from "../../api/query";
import { useClusters, useStatuses } from "../../api/reads";
import { count, number, word } from "../../format";
import { Ago } from "../../parts/ago";
import { readyAndWanted } from "../../parts/bars";
import { AppLink, ClusterLink } from "../../parts/links";
import { Message } from "../../parts/message";
import { Empty, Loading, Panel } from "../../parts/panel";
import { Badge, health, type State, TROUBLE } from "../../parts/state";
import { clusterOf, href } from "../../place";

/** What does not happen while each service is stopped. */
const WITHOUT = new Map([
  ["cluster-watcher", "No cluster is being watched."],
  ["planner", "Nothing is placed, scaled or failed over."],
  ["reconciler", "Nothing is written to any cluster."],
  ["status-aggregator", "No status is brought up to date."],
]);

interface Item {
  /** It keeps an entry, and so the focus, in place while others come and go. */
  key: string;
  subject: ComponentChildren;
  /** How much it concerns. */
  size?: ComponentChildren;
  state: State;
  text?: string;
  message: string;
  time?: string;
}

function Entry({ key, subject, size, state, text, message, time }: Item): JSX.Element {
  return (
    <li key={key} class="badged">
      <Badge state={state} text={text} />
      <span>
        {subject} <span class="size">{size}</span>
      </span>
      <Ago time={time} />
      <p>
        <Message text={message} />
      </p>
    </li>
  );
}

function brakes({ frozen, failoverHolds }: Schema["Controls"]): Item[] {
  const items: Item[] = [];
  const [hold] = failoverHolds;
  if (hold) {
    const subject = <b>Failover from {count(failoverHolds.length, "cluster")}</b>;
    items.push({
      key: "hold",
      subject,
      state: "STATE_FAILED",
      text: "Stopped",
      message: hold.reason,
      time: hold.lostTime,
    });
  }
  if (frozen) {
    const message = "Nothing is written to any member until `skerry unfreeze`.";
    items.push({ key: "freeze", subject: <b>The whole fleet</b>, state: "STATE_DEGRADED", text: "Frozen", message });
  }
  return items;
}

/** The services that have no replica at work, or whose calls fail with these `errors`. */
function services(stopped: string[], errors: Record<string, string | undefined>): Item[] {
  const items: Item[] = [];
  for (const [service, consequence] of WITHOUT) {
    const subject = <b>The {service}</b>;
    const error = errors[service];
    if (stopped.includes(service)) {
      const message = `${consequence} Run \`skerry doctor\`.`;
      items.push({ key: service, subject, state: "STATE_FAILED", text: "Stopped", message });
    } else if (error !== undefined) {
      items.push({ key: service, subject, state: "STATE_UNKNOWN", message: error });
    }
  }
  return items;
}

function ApplicationsIn({ cluster }: { cluster: string }): JSX.Element {
  const { data } = useStatuses({ cluster, worstFirst: true, pageSize: 1 });
  return <>{data && data.totalSize > 0 && `holds ${count(data.totalSize, "application")}`}</>;
}

function troubledCluster(cluster: Schema["Cluster"]): Item {
  return {
    key: cluster.name,
    subject: <ClusterLink name={cluster.name} />,
    size: <ApplicationsIn cluster={clusterOf(cluster.name)} />,
    time: cluster.health?.ready ? undefined : cluster.health?.changeTime,
    ...health(cluster),
  };
}

function troubledApplication({ name, state, message, replicas, updateTime }: Schema["Status"]): Item {
  const { desired = 0, ready = 0 } = replicas ?? {};
  const size = desired > 0 && (
    <span class={ready === 0 ? "none-ready" : undefined}>
      {number(readyAndWanted(replicas))} of {number(desired)} ready
    </span>
  );
  return { key: name, subject: <AppLink name={name} />, size, state, message, time: updateTime };
}

function approval({ name, rollout, updateTime }: Schema["Status"]): Item {
  return {
    key: `${name} approval`,
    subject: <AppLink name={name} />,
    state: "STATE_PROGRESSING",
    text: "Approval",
    message: rollout?.message ?? word("PHASE_AWAITING_APPROVAL"),
    time: updateTime,
  };
}

export interface Findings {
  items: Item[];
  /** Links to the lists that there was no room for. */
  more: JSX.Element;
  /** Every source is current. */
  isKnown: boolean;
}

export function useAttention(summary: Query<Schema["FleetSummary"]>, controls: Query<Schema["Controls"]>): Findings {
  const clusters = useClusters({ troubled: true, worstFirst: true, pageSize: 3 });
  const statuses = useStatuses({ states: TROUBLE, worstFirst: true, pageSize: 6 });
  const rollouts = useStatuses({ awaitingApproval: true, worstFirst: true, pageSize: 3 });
  const items: Item[] = [
    ...services(summary.data?.stoppedServices ?? [], {
      planner: controls.error,
      "cluster-watcher": clusters.error,
      "status-aggregator": statuses.error ?? rollouts.error,
    }),
    ...(controls.data ? brakes(controls.data) : []),
    ...(clusters.data?.clusters ?? []).map(troubledCluster),
    ...(statuses.data?.statuses ?? []).map(troubledApplication),
    ...(rollouts.data?.statuses ?? []).map(approval),
  ];
  const more = (
    <span class="further">
      {clusters.data?.nextPageToken && (
        <a href={href("clusters", { only: "troubled" })}>
          All {count(clusters.data.totalSize, "cluster")} in trouble ›
        </a>
      )}
      {statuses.data?.nextPageToken && (
        <a href={href("applications", { state: "trouble" })}>
          All {count(statuses.data.totalSize, "application")} in trouble ›
        </a>
      )}
      {rollouts.data?.nextPageToken && (
        <a href={href("applications", { only: "approval" })}>All {count(rollouts.data.totalSize, "approval")} ›</a>
      )}
    </span>
  );
  return { items, more, isKnown: [summary, controls, clusters, statuses, rollouts].every(isCurrent) };
}

export function Attention({ items, more, isKnown }: Findings): JSX.Element {
  return (
    <Panel title="Needs attention" aside={more}>
      {items.length > 0 ? (
        <ul class="entries">{items.map(Entry)}</ul>
      ) : isKnown ? (
        <Empty>Nothing needs attention.</Empty>
      ) : (
        <Loading />
      )}
    </Panel>
  );
}
