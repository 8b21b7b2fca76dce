// Why each cluster was, or was not, chosen: now, or when a decision was made.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { SLOW, useQuery } from "../../api/query";
import { count, number, objectName } from "../../format";
import { ClusterLink } from "../../parts/links";
import { Chip, Table, TextFilter, useParameter } from "../../parts/listing";
import { Message, Notices } from "../../parts/message";
import { Empty, Loaded, Panel, useFew } from "../../parts/panel";
import type { AppId } from "../../place";

export const REASONS_ID = "reasons";

const VERDICTS = new Map([
  ["Chosen", "Chosen"],
  ["NotNeeded", "Not needed"],
  ["NotEvaluated", "Not evaluated"],
  ["Room", "No room"],
  ["Lost", "Unreachable"],
  ["NotReady", "Unreachable"],
  ["Unknown", "Not seen"],
]);

/** `decision` is the one in force. */
export function Reasons({ id, decision }: { id: AppId; decision: string }): JSX.Element {
  const past = useParameter("decision");
  const params = { path: id, query: { decision: past } };
  const route = "/v1/namespaces/{namespace}/applications/{application}/placement:explain";
  const reasons = useQuery((signal) => reply(api.GET(route, { params, signal })), [params, decision], SLOW);
  const aside = (
    <span class="filters" id={REASONS_ID}>
      {past && <Chip name="decision" label={`As of decision ${past}`} />}
      <TextFilter name="cluster" label="Find a cluster" />
    </span>
  );
  return (
    <Panel title="Why these clusters" aside={aside}>
      <Loaded query={reasons}>{(data) => <Verdicts reasons={data} />}</Loaded>
    </Panel>
  );
}

function Verdicts({
  reasons: { explanation, shortfalls },
}: {
  reasons: Schema["ExplainPlacementResponse"];
}): JSX.Element {
  const wanted = useParameter("cluster")?.trim().toLowerCase() ?? "";
  const all = (explanation?.verdicts ?? []).map((it) => ({
    ...it,
    clusters: it.clusters.filter((name) => name.toLowerCase().includes(wanted)),
  }));
  const [shown, more] = useFew(
    all.filter((it) => it.clusters.length > 0),
    16,
  );
  return (
    <>
      <p class="lead sentence">{explanation?.summary}.</p>
      <Notices prefix="Not met: " texts={shortfalls} />
      {explanation?.notes.map((note) => (
        <p key={note} class="faint sentence">
          <Message text={note} />
        </p>
      ))}
      {shown.length === 0 ? (
        <Empty>No cluster matches.</Empty>
      ) : (
        <Table columns={["Cluster", "Verdict", "Why"]}>
          {shown.map((verdict) => (
            <Verdict key={verdict.clusters[0]} verdict={verdict} />
          ))}
        </Table>
      )}
      {more}
    </>
  );
}

function Verdict({ verdict: { clusters, rule, message, workloads } }: { verdict: Schema["Verdict"] }): JSX.Element {
  const [shown, more] = useFew(clusters, 6);
  return (
    <tr>
      <td class="subject names">
        {shown.map((name) => (
          <ClusterLink key={name} name={name} />
        ))}
        {more}
      </td>
      <td>
        <span class={rule === "Chosen" ? "badge ready" : "badge excluded"}>{VERDICTS.get(rule) ?? "Ruled out"}</span>
      </td>
      <td class="wide">
        {workloads.length === 0 ? (
          <Message text={message} />
        ) : (
          <details>
            <summary>
              <Message text={message} />
            </summary>
            {workloads.map((it) => (
              <p class="faint">
                <b>{objectName(it.object)}</b>: {figures(it).join(" · ")}
              </p>
            ))}
          </details>
        )}
      </td>
    </tr>
  );
}

function figures(it: Schema["WorkloadVerdict"]): string[] {
  return [
    count(it.replicas, "replica"),
    it.room === undefined ? "no limit to room" : `room for ${number(it.room)} on ${count(it.nodes, "node")}`,
    ...(it.limit ? [`limited by ${it.limit}`] : []),
    ...Object.entries(it.rejectedNodes).map(([rule, nodes]) => `${rule} rules out ${count(nodes, "node")}`),
    `weight ${it.weight}`,
    `score ${it.score}`,
  ];
}
