// What needs someone, most urgent first: the brakes, then clusters, then applications.

import type { ComponentChildren, JSX } from "preact";

import type { Schema } from "../../api/client";
import { isCurrent, type Query } from "../../api/query";
import { useClusters, useControls, useStatuses } from "../../api/reads";
import { count, word } from "../../format";
import { Ago } from "../../parts/ago";
import { AppLink, ClusterLink } from "../../parts/links";
import { Message } from "../../parts/message";
import { Empty, Loading, Panel } from "../../parts/panel";
import { Badge, health, type State } from "../../parts/state";
import { href } from "../../place";

const TROUBLE: State[] = ["STATE_FAILED", "STATE_DEGRADED", "STATE_UNKNOWN"];

interface Item {
  subject: ComponentChildren;
  state: State;
  text?: string;
  message: string;
  time?: string;
}

function Entry({ subject, state, text, message, time }: Item): JSX.Element {
  return (
    <li class="badged">
      <Badge state={state} text={text} />
      {subject}
      <Ago time={time} />
      <p title={message}>
        <Message text={message} />
      </p>
    </li>
  );
}

function brakes({ frozen, failoverHolds }: Schema["Controls"]): Item[] {
  const [hold, items] = [failoverHolds[0], new Array<Item>()];
  if (hold) {
    const subject = <b>Failover from {count(failoverHolds.length, "cluster")}</b>;
    items.push({ subject, state: "STATE_FAILED", text: "Stopped", message: hold.reason, time: hold.lostTime });
  }
  if (frozen) {
    const message = "Nothing is written to any member until `skerry unfreeze`.";
    items.push({ subject: <b>The whole fleet</b>, state: "STATE_DEGRADED", text: "Frozen", message });
  }
  return items;
}

/** A source that fails is itself something to attend to. */
function silence(service: string, { error }: Query<unknown>): Item[] {
  return error === undefined ? [] : [{ subject: <b>The {service}</b>, state: "STATE_UNKNOWN", message: error }];
}

export interface Findings {
  items: Item[];
  /** Links to what there was no room for. */
  more: JSX.Element;
  /** Every source is current. */
  isKnown: boolean;
}

export function useAttention(): Findings {
  const controls = useControls();
  const clusters = useClusters({ troubled: true, pageSize: 3 });
  const statuses = useStatuses({ states: TROUBLE, worstFirst: true, pageSize: 6 });
  const rollouts = useStatuses({ awaitingApproval: true, pageSize: 3 });
  const items: Item[] = [
    ...silence("planner", controls),
    ...silence("cluster-watcher", clusters),
    ...silence("status-aggregator", statuses.error === undefined ? rollouts : statuses),
    ...(controls.data ? brakes(controls.data) : []),
    ...(clusters.data?.clusters ?? []).map((it) => ({
      subject: <ClusterLink name={it.name} />,
      time: it.health?.ready ? undefined : it.health?.changeTime,
      ...health(it),
    })),
    ...(statuses.data?.statuses ?? []).map(({ name, state, message, updateTime }) => ({
      subject: <AppLink name={name} />,
      state,
      message,
      time: updateTime,
    })),
    ...(rollouts.data?.statuses ?? []).map(({ name, rollout, updateTime }) => ({
      subject: <AppLink name={name} />,
      state: "STATE_PROGRESSING" as const,
      text: "Approval",
      message: rollout?.message ?? word("PHASE_AWAITING_APPROVAL"),
      time: updateTime,
    })),
  ];
  const more = (
    <span class="further">
      {clusters.data?.nextPageToken && <a href={href("clusters", { only: "troubled" })}>More clusters ›</a>}
      {statuses.data?.nextPageToken && <a href={href("applications")}>More applications ›</a>}
      {rollouts.data?.nextPageToken && <a href={href("applications", { only: "approval" })}>More approvals ›</a>}
    </span>
  );
  return { items, more, isKnown: [controls, clusters, statuses, rollouts].every(isCurrent) };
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
