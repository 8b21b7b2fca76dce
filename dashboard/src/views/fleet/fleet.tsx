// The whole fleet at a glance. It reads only totals and first pages, however large the fleet is.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { isCurrent, type Query, useQuery } from "../../api/query";
import { useDecisions } from "../../api/reads";
import { count, number } from "../../format";
import { Ago } from "../../parts/ago";
import { Bar, type Part, replicaParts } from "../../parts/bars";
import { Heading } from "../../parts/heading";
import { AppLink } from "../../parts/links";
import { Empty, Loaded, Panel } from "../../parts/panel";
import { Badge, type State, tone, WORST_FIRST, worstFirst } from "../../parts/state";
import { href } from "../../place";
import { Attention, type Findings, useAttention } from "./attention";
import { Regions } from "./regions";

type Summary = Schema["FleetSummary"];

export function Fleet(): JSX.Element {
  const summary = useQuery((signal) => reply(api.GET("/v1/fleet", { signal })), null);
  const attention = useAttention();
  const badge = summary.data && <Badge {...verdict(summary, attention)} />;
  return (
    <>
      <Heading title="Fleet" badge={badge} />
      <Loaded query={summary}>{(data) => <Totals summary={data} />}</Loaded>
      <div class="columns fleet">
        <div class="stack">
          <Attention {...attention} />
          <Regions />
        </div>
        <Changes />
      </div>
    </>
  );
}

/** It says that all is well only if every source has just said so. */
function verdict(summary: Query<Summary>, { items, isKnown }: Findings): { state: State; text: string } {
  const [trouble] = worstFirst(items);
  if (trouble) return { state: trouble.state, text: "Needs attention" };
  if (!summary.data || !isCurrent(summary) || !isKnown) return { state: "STATE_UNKNOWN", text: "Not known yet" };
  const worst = worstFirst(summary.data.states)[0]?.state;
  if (!summary.data.clusters?.total) return { state: "STATE_UNKNOWN", text: "No clusters yet" };
  if (worst === "STATE_APPLIED") return { state: worst, text: "Applied, some without a sign of health" };
  return worst && worst !== "STATE_READY"
    ? { state: "STATE_PROGRESSING", text: "Changes under way" }
    : { state: "STATE_READY", text: "All well" };
}

function Totals({ summary: { applications, states, replicas, clusters } }: { summary: Summary }): JSX.Element {
  const byState = WORST_FIRST.toReversed().map((state) => ({
    kind: tone(state),
    count: states.find((it) => it.state === state)?.applications ?? 0,
    href: href("applications", { state: tone(state) }),
  }));
  const byHealth = clusters && [
    { kind: "ready", count: clusters.ready, href: href("clusters") },
    { kind: "unreachable", count: clusters.total - clusters.ready, href: href("clusters", { only: "troubled" }) },
  ];
  const unplaced = href("applications", { only: "unplaced" });
  const byPresence = replicaParts(replicas).map((it) => (it.kind === "unplaced" ? { ...it, href: unplaced } : it));
  return (
    <div class="totals">
      <Total noun="application" ready={byState[0]?.count ?? 0} all={applications} parts={byState} />
      <Total noun="replica" ready={replicas?.ready ?? 0} all={replicas?.desired ?? 0} parts={byPresence} />
      {byHealth ? (
        <Total noun="cluster" ready={clusters.ready} all={clusters.total} parts={byHealth} />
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
        {parts.map(({ kind, count, href }) => (
          <li key={kind}>
            <i class={kind} />
            <a href={href}>{`${number(count)} ${kind}`}</a>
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
            <Empty>
              None yet. Place something with <code>skerry apply</code>.
            </Empty>
          ) : (
            <ul class="entries">
              {decisions.map(({ name, cause, createTime }) => (
                <li key={name}>
                  <AppLink name={name} />
                  <Ago time={createTime} />
                  <p title={cause?.message}>{cause?.message}</p>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Panel>
  );
}
