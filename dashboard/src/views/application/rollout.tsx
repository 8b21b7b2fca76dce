// The stages through which a revision reaches the clusters, with their checks and the hooks.

import type { JSX } from "preact";

import type { Schema } from "../../api/client";
import { duration, list, word } from "../../format";
import { Message } from "../../parts/message";
import { Panel } from "../../parts/panel";
import { Badge, type Condition, type State, tone } from "../../parts/state";
import type { AppId } from "../../place";
import { Checks } from "./checks";
import { Hooks } from "./hooks";

type Stage = Schema["Stage"];
type Status = Schema["Status"];

const STATES: Partial<Record<Schema["RolloutPhase"], State>> = {
  PHASE_AWAITING_APPROVAL: "STATE_DEGRADED",
  PHASE_AWAITING_WINDOW: "STATE_UNKNOWN",
  PHASE_PAUSED: "STATE_UNKNOWN",
  PHASE_FAILED: "STATE_FAILED",
  PHASE_ROLLED_BACK: "STATE_FAILED",
};

export function describeMembers(stage?: Stage): string {
  const { names = [], selector } = stage?.clusters ?? {};
  const labels = Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => `${key}=${value}`);
  const expressions = (selector?.matchExpressions ?? []).map((it) => `${it.key} ${it.operator} ${it.values.join("|")}`);
  return [...names, ...labels, ...expressions].join(", ") || "any that are left";
}

function terms(stage?: Stage): string {
  const most = stage?.maxConcurrent;
  const all = [
    stage?.approval && "needs approval",
    (typeof most === "string" || typeof most === "number") && `${most} at a time`,
    stage?.soak && `soaks ${duration(stage.soak)}`,
    stage?.checks.length && `checks ${list(stage.checks.map(({ name }) => name))}`,
  ];
  return all.filter(Boolean).join(" · ");
}

/** Clusters that no stage picks form one more, which is left out if the stages name every cluster. */
function countStages({ rollout, clusters }: Status, stages: Stage[]): number {
  const named = stages.flatMap((stage) => (stage.clusters?.selector ? [] : (stage.clusters?.names ?? [])));
  const hasRest = stages.at(-1)?.clusters !== undefined && clusters.some(({ cluster }) => !named.includes(cluster));
  return Math.max(stages.length + Number(hasRest), rollout?.stage ?? 0);
}

function headline({ rollout, revision, clusters }: Status): string {
  if (rollout?.phase === "PHASE_ROLLED_BACK") {
    return `Revision ${rollout.revision} has stopped, and ${rollout.stableRevision} is back`;
  }
  if (rollout) return `Revision ${rollout.stableRevision} → ${rollout.revision}`;
  const given = clusters.filter((cluster) => cluster.revision === revision).length;
  if (given === 0) return `Revision ${revision} is in no cluster`;
  return `Revision ${revision} has gone to ${given === clusters.length ? "every cluster" : `${given} of ${clusters.length} clusters`}`;
}

function standing(stage: number, rollout?: Schema["Rollout"]): Condition | undefined {
  if (!rollout || stage > rollout.stage) return undefined;
  if (rollout.skippedStages.includes(stage)) return { state: "STATE_UNKNOWN", text: "Skipped: no clusters" };
  if (stage < rollout.stage) return { state: "STATE_READY", text: "Passed" };
  return { state: STATES[rollout.phase] ?? "STATE_PROGRESSING", text: word(rollout.phase) };
}

/** With no `stages`, the policy could not be read. */
export function Rollout(props: { id: AppId; status: Status; stages?: Stage[] }): JSX.Element | null {
  const { id, status, stages = [] } = props;
  const { rollout, hooks } = status;
  const length = countStages(status, stages);
  const checks = stages.flatMap((stage) => stage.checks);
  if (length === 0 && hooks.length === 0) return null;
  return (
    <Panel title="Rollout" aside={<span class="faint">{headline(status)}</span>}>
      {length > 0 && (
        <ol class="stages">
          {Array.from({ length }, (_, i) => {
            const now = standing(i + 1, rollout);
            return (
              <li key={i} class={now && tone(now.state)} aria-current={rollout?.stage === i + 1 && "step"}>
                <header>
                  <b>Stage {i + 1}</b> {now && <Badge {...now} />}
                </header>
                <p>{props.stages && describeMembers(stages[i])}</p>
                <p class="faint">{terms(stages[i])}</p>
              </li>
            );
          })}
        </ol>
      )}
      {rollout && rollout.stages > length && (
        <p class="faint">Stage {rollout.stages} is for the clusters that no other stage names. There are none.</p>
      )}
      {rollout && !status.message.startsWith(rollout.message) && (
        <p class="faint">
          <Message text={rollout.message} />
        </p>
      )}
      {checks.length > 0 && <Checks id={id} checks={checks} />}
      {hooks.length > 0 && <Hooks runs={hooks} />}
    </Panel>
  );
}
