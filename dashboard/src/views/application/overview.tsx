// An application's first tab: where it runs, how a change is reaching it, and why it is where it is.

import type { JSX } from "preact";

import type { Schema } from "../../api/client";
import type { AppId } from "../../place";
import { NamespaceQuota } from "../capacity/quotas";
import { Budget } from "./budget";
import { Objects } from "./objects";
import { Reasons } from "./reasons";
import { ReplicaHistory } from "./replica-history";
import { Replicas } from "./replicas";
import { Rollout } from "./rollout";
import { Timeline } from "./timeline";

interface Props {
  id: AppId;
  status: Schema["Status"];
  isStale: boolean;
  /** Unset if the policy has not been read. */
  stages?: Schema["Stage"][];
}

export function Overview({ id, status, isStale, stages }: Props): JSX.Element {
  return (
    <div class="columns">
      <div class={isStale ? "stack stale" : "stack"}>
        <Replicas id={id} status={status} />
        <Rollout id={id} status={status} stages={stages} />
        {status.budgets.map((budget) => (
          <Budget budget={budget} />
        ))}
        {status.state !== "STATE_DELETING" && <Reasons id={id} decision={status.decision} />}
        <Objects objects={status.objects} />
      </div>
      <div class="stack">
        <ReplicaHistory id={id} />
        <NamespaceQuota namespace={id.namespace} />
        <Timeline id={id} />
      </div>
    </div>
  );
}
