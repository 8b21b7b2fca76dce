// Goes back to an earlier revision, after showing what that would change in each cluster.

import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { api, reply, type Schema } from "../api/client";
import { Refusal } from "../api/http";
import { ONCE, useQuery } from "../api/query";
import { list, objectName, word } from "../format";
import { Notices } from "../parts/message";
import { Moves } from "../parts/moves";
import { Loaded } from "../parts/panel";
import { UnifiedDiff } from "../parts/unified-diff";
import { type AppId, nameOf } from "../place";
import { describeRevision } from "../views/application/compare";
import { Confirmation, type Proposal } from "./action";

async function propose(path: AppId, revision: string | undefined, signal: AbortSignal): Promise<Proposal> {
  if (revision === undefined) throw new Refusal(400, "choose a revision");
  const route = "/v1/namespaces/{namespace}/applications/{application}";
  const { etag } = await reply(api.GET(route, { params: { path }, signal }));
  const rollback = { name: nameOf(path), revision };
  const diff = await reply(api.POST("/v1/applications:diff", { body: { rollback }, signal }));
  return {
    preview: <Changes diff={diff} />,
    commit: () => api.POST("/v1/applications:rollback", { body: { ...rollback, etag } }),
  };
}

export function RollBack({ id }: { id: AppId }): JSX.Element {
  const [chosen, setChosen] = useState<string>();
  const route = "/v1/namespaces/{namespace}/applications/{application}/revisions";
  const history = useQuery((signal) => reply(api.GET(route, { params: { path: id }, signal })), id, ONCE);
  return (
    <Loaded query={history}>
      {({ revisions }) => {
        const earlier = revisions.slice(1);
        // After a rollback, the last healthy revision may be the very one that was left.
        const healthy = earlier.find(({ outcome }) => outcome === "REVISION_OUTCOME_HEALTHY");
        const revision = chosen ?? (revisions[0]?.restores === "0" ? healthy?.number : undefined);
        return (
          <>
            <div class="fields">
              <label>
                To revision
                <select value={revision ?? ""} onChange={(event) => setChosen(event.currentTarget.value)}>
                  {earlier.map((summary) => (
                    <option value={summary.number}>{describeRevision(summary)}</option>
                  ))}
                </select>
              </label>
            </div>
            <Confirmation propose={(signal) => propose(id, revision, signal)} inputs={revision} />
          </>
        );
      }}
    </Loaded>
  );
}

const answer = ({ object, clusters, message }: Schema["MemberAnswer"]): string =>
  `${object ? `${objectName(object)} in ` : ""}${list(clusters)}: ${message}`;

function Changes({ diff }: { diff: Schema["Diff"] }): JSX.Element {
  return (
    <>
      <p>{diff.change ? "This would go to every cluster at once, through no stages." : "Nothing would change."}</p>
      <Notices prefix="Would be refused: " texts={diff.refusals.map(answer)} />
      <Notices prefix="Could not be tried: " texts={diff.untried.map(answer)} />
      <Notices texts={[...diff.shortfalls, ...diff.warnings]} />
      {diff.hooks.map(({ object, event }) => (
        <p>{`The ${event} hook ${objectName(object)} would run.`}</p>
      ))}
      {diff.moves.map(({ kind, name, current, replicas }) => (
        <p class="change">
          <span>{`${kind}/${name}`}</span> <Moves before={current} after={replicas} />
        </p>
      ))}
      {diff.policyDiff && <UnifiedDiff title="The policy" lines={diff.policyDiff.trimEnd().split("\n")} />}
      {diff.objects.map(({ object, action, clusters, diff }) => (
        <UnifiedDiff
          title={`${word(action)} ${objectName(object)} in ${list(clusters)}`}
          lines={diff.trimEnd().split("\n")}
        />
      ))}
    </>
  );
}
