// The application's pods in all its clusters, with those in trouble first.

import type { JSX } from "preact";

import { api, type Schema } from "../../api/client";
import { number, sum } from "../../format";
import { Ago } from "../../parts/ago";
import { ClusterLink } from "../../parts/links";
import { Table, useParameter } from "../../parts/listing";
import { useFew } from "../../parts/panel";
import { Badge, type State, worstFirst } from "../../parts/state";
import { here } from "../../place";
import { Inspection, type Subject, useReading } from "./inspection";

type Pod = Schema["Pod"];

const restarts = ({ containers }: Pod): number => sum(containers.map((container) => container.restarts));

/** From the word that kubectl shows. */
function stateOf({ status, containers }: Pod): State {
  if (["Completed", "Succeeded", "Terminating"].includes(status)) return "STATE_DELETING";
  if (status === "Running" && containers.every(({ init, ready }) => init || ready)) return "STATE_READY";
  return /^(Running|Pending|ContainerCreating|PodInitializing|Init:\d+\/\d+)$/.test(status)
    ? "STATE_PROGRESSING"
    : "STATE_FAILED";
}

export function Pods({ id, clusters }: Subject): JSX.Element {
  const route = "/v1/namespaces/{namespace}/applications/{application}/pods";
  const params = { path: id, query: { cluster: useParameter("in") } };
  const reading = useReading((signal) => api.GET(route, { params, signal, parseAs: "stream" }), "pods", params);
  const ordered = reading.items.toSorted((a, b) => restarts(b) - restarts(a) || a.cluster.localeCompare(b.cluster));
  const [shown, more] = useFew(worstFirst(ordered.map((pod) => ({ pod, state: stateOf(pod) }))), 50);
  return (
    <Inspection title="Pods" clusters={clusters} reading={reading}>
      <Table columns={["Pod", "Cluster", "Status", "Ready", "Restarts", "Last exit", "Created"]}>
        {shown.map(Row)}
      </Table>
      {more}
    </Inspection>
  );
}

function Row({ pod, state }: { pod: Pod; state: State }): JSX.Element {
  const { name, cluster, status, node, createTime } = pod;
  const main = pod.containers.filter(({ init }) => !init);
  const exits = pod.containers.filter(({ lastExit }) => lastExit).map((each) => `${each.name}: ${each.lastExit}`);
  return (
    <tr key={`${cluster} ${pod.namespace} ${name}`}>
      <td class="subject">
        <a class="name" href={here({ tab: "logs", in: cluster, pod: name })} title="Show its logs">
          {name}
        </a>
        <span class="faint note">{node}</span>
      </td>
      <td class="subject">
        <ClusterLink name={cluster} />
      </td>
      <td>
        <Badge state={state} text={status} />
      </td>
      <td>{`${main.filter(({ ready }) => ready).length}/${main.length}`}</td>
      <td>{number(restarts(pod))}</td>
      <td class="wide">{exits.length > 0 && exits.join("; ")}</td>
      <td>
        <Ago time={createTime} />
      </td>
    </tr>
  );
}
