// The last run of each hook in each cluster, with those that need attention first.

import type { JSX } from "preact";

import type { Schema } from "../../api/client";
import { ClusterLink } from "../../parts/links";
import { Table } from "../../parts/listing";
import { Message } from "../../parts/message";
import { useFew } from "../../parts/panel";
import { Badge, type State, worstFirst } from "../../parts/state";

const LOOKS: Record<Schema["RunState"], { state: State; text: string }> = {
  RUN_STATE_UNSPECIFIED: { state: "STATE_UNKNOWN", text: "Unknown" },
  RUN_STATE_PENDING: { state: "STATE_PROGRESSING", text: "Pending" },
  RUN_STATE_RUNNING: { state: "STATE_PROGRESSING", text: "Running" },
  RUN_STATE_SUCCEEDED: { state: "STATE_READY", text: "Succeeded" },
  RUN_STATE_FAILED: { state: "STATE_FAILED", text: "Failed" },
  RUN_STATE_UNKNOWN: { state: "STATE_UNKNOWN", text: "End not seen" },
};

export function Hooks({ runs }: { runs: Schema["HookRun"][] }): JSX.Element {
  const [shown, more] = useFew(worstFirst(runs.map((run) => ({ run, ...LOOKS[run.state] }))), 8);
  return (
    <section aria-label="Hooks">
      <Table columns={["Hook", "Cluster", "Event", "Revision", "Outcome"]}>
        {shown.map(({ run, state, text }) => (
          <tr key={`${run.cluster}/${run.event}/${run.object?.kind}/${run.object?.name}`}>
            <td class="subject">
              {run.object?.kind}/{run.object?.name}
            </td>
            <td class="subject">
              <ClusterLink name={run.cluster} />
            </td>
            <td>{run.event}</td>
            <td>{run.revision}</td>
            <td class="wide">
              <Badge state={state} text={text} /> <Message text={run.message} />
            </td>
          </tr>
        ))}
      </Table>
      {more}
    </section>
  );
}
