// The whole fleet at a glance. It reads only totals and first pages, however large the fleet is.

import type { JSX } from "preact";

import { FleetActions } from "../../actions/fleet";
import type { Schema } from "../../api/client";
import type { Query } from "../../api/query";
import { useControls, useDecisions, useFleetSummary } from "../../api/reads";
import { useRole } from "../../api/roles";
import { count, number } from "../../format";
import { Ago } from "../../parts/ago";
import { Bar, describe, type Part, readyAndWanted, replicaParts } from "../../parts/bars";
import { Heading } from "../../parts/heading";
import { AppLink } from "../../parts/links";
import { Message } from "../../parts/message";
import { Empty, Loaded, Panel } from "../../parts/panel";
import { Badge, type State, tone, WORST_FIRST, worstFirst } from "../../parts/state";
import { href } from "../../place";
import { Attention, type Findings, useAttention } from "./attention";
import { clusterParts, Regions } from "./regions";

type Summary = Schema["FleetSummary"];

export function Fleet(): JSX.Element {
  const summary = useFleetSummary();
  const controls = useControls();
  const attention = useAttention(summary, controls);
  const seesAll = useRole("ROLE_VIEWER");
  const badge = summary.data && <Badge {...verdict(summary, attention, seesAll)} />;
  const actions = controls.data && <FleetActions isFrozen={controls.data.frozen} />;
  return (
    <>
      <Heading title="Fleet" badge={badge} actions={actions} />
      <div class={attention.items.length > 0 ? "fleet troubled" : "fleet"}>
        <Loaded query={summary}>{(data) => <Totals summary={data} />}</Loaded>
        <Attention {...attention} />
        <Regions />
        <Changes />
      </div>
    </>
  );
}

/** It says that all is well only if every source has just said so. */
function verdict(
  summary: Query<Summary>,
  { items, isKnown }: Findings,
  seesAll?: boolean,
): { state: State; text: string } {
  const [trouble] = worstFirst(items);
  if (trouble) return { state: trouble.state, text: "Needs attention" };
  if (!summary.data || !isKnown || seesAll === undefined) return { state: "STATE_UNKNOWN", text: "Not known yet" };
  const worst = worstFirst(summary.data.states)[0]?.state;
  if (!summary.data.clusters?.total) return { state: "STATE_UNKNOWN", text: "No clusters yet" };
  if (worst === "STATE_APPLIED") return { state: worst, text: "Applied, some without a sign of health" };
  return worst && worst !== "STATE_READY"
    ? { state: "STATE_PROGRESSING", text: "Changes under way" }
    : { state: "STATE_READY", text: seesAll ? "All well" : "All well in your namespaces" };
}

function Totals({ summary: { applications, states, replicas, clusters } }: { summary: Summary }): JSX.Element {
  const byState = WORST_FIRST.toReversed().map((state) => ({
    kind: tone(state),
    count: states.find((it) => it.state === state)?.applications ?? 0,
    href: href("applications", { state: tone(state) }),
  }));
  const filters: Record<string, string> = { ready: "schedulable", cordoned: "cordoned", unreachable: "troubled" };
  const byHealth = clusterParts(clusters).map((part) => ({
    ...part,
    href: href("clusters", { only: filters[part.kind] }),
  }));
  const unplaced = href("applications", { only: "unplaced" });
  const byPresence = replicaParts(replicas).map((it) =>
    ["unplaced", "blocked"].includes(it.kind) ? { ...it, href: unplaced } : it,
  );
  return (
    <div class="totals">
      <Total noun="application" ready={byState[0]?.count ?? 0} all={applications} parts={byState} />
      <Total noun="replica" ready={readyAndWanted(replicas)} all={replicas?.desired ?? 0} parts={byPresence} />
      {clusters ? (
        <Total noun="cluster" ready={clusters.ready - clusters.cordoned} all={clusters.total} parts={byHealth} />
      ) : (
        <Panel title="Clusters">
          <Empty>No cluster-watcher answers.</Empty>
        </Panel>
      )}
    </div>
  );
}

function Total(props: { noun: string; ready: number; all: number; parts: (Part & { href?: string })[] }): JSX.Element {
  const parts = props.parts.filter((it) => it.count > 0);
  return (
    <section class="panel total" aria-label={`${props.noun}s`}>
      <p>
        <b>{number(props.ready)}</b> of {count(props.all, props.noun)} ready
      </p>
      <Bar parts={parts} />
      <ul class="legend">
        {parts.map((part) => (
          <li key={part.kind}>
            <i class={part.kind} />
            <a href={part.href}>{(part.isExtra ? "plus " : "") + describe([part])}</a>
          </li>
        ))}
      </ul>
    </section>
  );
}

function Changes(): JSX.Element {
  return (
    <Panel title="Latest decisions">
      <Loaded query={useDecisions({ namespace: "-", application: "-" }, 8)}>
        {(decisions) =>
          decisions.length === 0 ? (
            <Empty>None that you may see.</Empty>
          ) : (
            <ul class="entries">
              {decisions.map(({ name, cause, createTime }) => (
                <li key={name}>
                  <AppLink name={name} />
                  <Ago time={createTime} />
                  <p class="brief" title={cause?.message}>
                    <Message text={cause?.message ?? ""} />
                  </p>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Panel>
  );
}
