// What an admin can do to the whole fleet.

import type { JSX } from "preact";

import { api, reply } from "../api/client";
import { useRole } from "../api/roles";
import { count, number, sum } from "../format";
import { Action, Confirmation, type Proposal } from "./action";

export function FleetActions({ isFrozen }: { isFrozen: boolean }): JSX.Element | null {
  if (!useRole("ROLE_ADMIN")) return null;
  const label = isFrozen ? "Unfreeze" : "Freeze";
  return (
    <div class="actions" role="group" aria-label="Actions">
      <Action label={label} title={`${label} the fleet`}>
        <Confirmation propose={(signal) => propose(!isFrozen, signal)} />
      </Action>
    </div>
  );
}

async function propose(frozen: boolean, signal: AbortSignal): Promise<Proposal> {
  // The brake must work even while the status-aggregator does not.
  const summary = await reply(api.GET("/v1/fleet", { signal })).catch(() => undefined);
  const unsettled = summary?.states.filter(({ state }) => state !== "STATE_READY" && state !== "STATE_APPLIED") ?? [];
  return {
    preview: (
      <>
        <p>
          {frozen
            ? "Nothing would be written to any cluster: no update, scaling, repair or failover. What runs would keep running."
            : "Writes would resume in every cluster, with all that has been asked for meanwhile."}
        </p>
        <p>
          {summary
            ? `Of ${count(summary.applications, "application")}, ${number(sum(unsettled.map((each) => each.applications)))} ${frozen ? "would be held while changing or in trouble" : "may be waiting for a write"}.`
            : "The applications cannot be counted now."}
        </p>
      </>
    ),
    commit: () => api.POST("/v1/controls:update", { body: { controls: { frozen }, updateMask: "frozen" } }),
  };
}
