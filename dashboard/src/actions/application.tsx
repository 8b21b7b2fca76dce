// What an editor can do to an application.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../api/client";
import { useQuery } from "../api/query";
import { useControls } from "../api/reads";
import { useRole } from "../api/roles";
import { list } from "../format";
import { type AppId, nameOf } from "../place";
import { Diff } from "../views/application/diff";
import { describeMembers } from "../views/application/rollout";
import { Action, Confirmation, type Proposal } from "./action";
import { RollBack } from "./roll-back";
import { Scale } from "./scale";

interface Props {
  id: AppId;
  application: Schema["Application"];
  status: Schema["Status"];
  stages: Schema["Stage"][];
}

export function ApplicationActions({ id, application, status, stages }: Props): JSX.Element | null {
  const mayEdit = useRole(application.protected ? "ROLE_ADMIN" : "ROLE_EDITOR", id.namespace);
  if (!mayEdit || application.deleteTime) return null;
  const { rollout } = status;
  const name = id.application;
  const isPaused = application.paused || application.pausedClusters.length > 0;
  const isHeld = application.rolloutPaused;
  const workloads = application.workloads.filter((workload) => !workload.autoscaled);
  return (
    <div class="actions" role="group" aria-label="Actions">
      {rollout?.phase === "PHASE_AWAITING_APPROVAL" && (
        <Action label="Approve" title={`Approve stage ${rollout.stage} of ${name}`}>
          <Holds id={id} />
          <Confirmation propose={() => Promise.resolve(approval(id, rollout, stages))} />
        </Action>
      )}
      {(isHeld || (rollout && rollout.phase !== "PHASE_ROLLED_BACK")) && (
        <Action
          label={isHeld ? "Resume rollout" : "Pause rollout"}
          title={`${isHeld ? "Resume" : "Pause"} the rollout of ${name}`}
        >
          <Confirmation propose={() => Promise.resolve(rolloutPause(id, status, isHeld))} />
        </Action>
      )}
      {workloads.length > 0 && (
        <Action label="Scale" title={`Scale ${name}`}>
          <Scale id={id} workloads={workloads} />
        </Action>
      )}
      {application.revision !== "1" && (
        <Action label="Roll back" title={`Roll ${name} back`}>
          <Holds id={id} />
          <RollBack id={id} />
        </Action>
      )}
      <Action
        label={isPaused ? "Resume writes" : "Pause writes"}
        title={`${isPaused ? "Resume" : "Pause"} writes for ${name}`}
      >
        <Confirmation propose={(signal) => writePause(id, status, isPaused, signal)} />
      </Action>
    </div>
  );
}

/** Warns of a freeze or a pause, which would keep a change from the clusters. */
function Holds({ id }: { id: AppId }): JSX.Element {
  const route = "/v1/namespaces/{namespace}/applications/{application}";
  const application = useQuery((signal) => reply(api.GET(route, { params: { path: id }, signal })), id).data;
  const isFrozen = useControls().data?.frozen;
  const pausedIn = application?.paused ? "every cluster" : list(application?.pausedClusters ?? []);
  return (
    <>
      {isFrozen && <p class="notice failed">The fleet is frozen. This would take effect only once it is unfrozen.</p>}
      {pausedIn && (
        <p class="notice failed">
          Writes are paused in {pausedIn}. There, this would take effect only once they are resumed.
        </p>
      )}
    </>
  );
}

function approval(id: AppId, rollout: Schema["Rollout"], stages: Schema["Stage"][]): Proposal {
  const { revision, stableRevision, stage } = rollout;
  const body = { name: nameOf(id), action: "ACTION_APPROVE", revision, stage } as const;
  return {
    preview: (
      <>
        <p>
          Revision {revision} would go to the clusters of stage {stage}: <b>{describeMembers(stages[stage - 1])}</b>.
        </p>
        <Diff id={id} from={stableRevision} to={revision} />
      </>
    ),
    commit: () => api.POST("/v1/applications:steerRollout", { body }),
  };
}

function rolloutPause(id: AppId, { clusters, revision }: Schema["Status"], isPaused: boolean): Proposal {
  const waiting = clusters.filter((cluster) => ![revision, "0"].includes(cluster.revision));
  const where = list(waiting.map(({ cluster }) => cluster)) || "no further cluster";
  const body = { name: nameOf(id), action: isPaused ? "ACTION_RESUME" : "ACTION_PAUSE" } as const;
  return {
    preview: isPaused ? (
      <p>
        Revision {revision} would go on, through its stages, to <b>{where}</b>.
      </p>
    ) : (
      <p>
        Revision {revision} and later ones would be kept from <b>{where}</b>. Scaling, failover and repair would go on.
      </p>
    ),
    commit: () => api.POST("/v1/applications:steerRollout", { body }),
  };
}

async function writePause(
  id: AppId,
  { clusters }: Schema["Status"],
  isPaused: boolean,
  signal: AbortSignal,
): Promise<Proposal> {
  const route = isPaused ? "/v1/applications:resume" : "/v1/applications:pause";
  const name = nameOf(id);
  await reply(api.POST(route, { body: { name, validateOnly: true }, signal }));
  const where = list(clusters.map(({ cluster }) => cluster)) || "any cluster";
  return {
    preview: isPaused ? (
      <p>
        Skerry would write to <b>{where}</b> again. What was changed by hand meanwhile would count as drift.
      </p>
    ) : (
      <p>
        Skerry would write nothing of this application to <b>{where}</b>, nor to any other cluster: no update, scaling,
        repair or failover.
      </p>
    ),
    commit: () => api.POST(route, { body: { name } }),
  };
}
