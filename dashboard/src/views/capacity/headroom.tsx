// What would fit nowhere if each region or cluster were lost.

import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { api, reply, type Schema } from "../../api/client";
import { ONCE, useQuery } from "../../api/query";
import { useFleetSummary } from "../../api/reads";
import { useRole } from "../../api/roles";
import { number } from "../../format";
import { Ago } from "../../parts/ago";
import { AppLink, ClusterLink } from "../../parts/links";
import { Pager, Table, usePageToken } from "../../parts/listing";
import { Disclosure, Empty, Loaded, Loading, Panel } from "../../parts/panel";
import { Badge, type Condition, worstFirst } from "../../parts/state";

/** The planner places every application again for each row. Above this, it does so only when asked. */
const MOST_UNASKED_APPLICATIONS = 200;

function outcome({ unplaced, stranded, reserve }: Schema["Headroom"]): Condition {
  if (reserve === "Lost") return { state: "STATE_FAILED", text: "Reserve lost" };
  if (unplaced > 0) return { state: "STATE_FAILED", text: "No room" };
  if (reserve === "Unknown") return { state: "STATE_UNKNOWN", text: "Not known" };
  if (stranded > 0) return { state: "STATE_DEGRADED", text: "Some stranded" };
  return { state: "STATE_READY", text: reserve === "Held" ? "Reserve held" : "Fits" };
}

export function Headroom(): JSX.Element {
  const seesAll = useRole("ROLE_VIEWER");
  const summary = useFleetSummary();
  return (
    <Panel title="Headroom" aside={<span class="faint">If each were lost. Nothing is changed.</span>}>
      {seesAll === undefined && <Loading />}
      {seesAll === false && <Empty>This takes the role viewer in every namespace.</Empty>}
      {seesAll && (
        <Loaded query={summary}>
          {({ applications }) =>
            applications <= MOST_UNASKED_APPLICATIONS ? (
              <Failures />
            ) : (
              <Disclosure summary="Work it out. In a fleet of this size, each page takes some seconds">
                <Failures />
              </Disclosure>
            )
          }
        </Loaded>
      )}
    </Panel>
  );
}

function Failures(): JSX.Element {
  const [attempt, setAttempt] = useState(0);
  const params = { query: { pageToken: usePageToken() } };
  const page = useQuery((signal) => reply(api.GET("/v1/headroom", { params, signal })), [params, attempt], ONCE);
  return (
    <Loaded query={page}>
      {({ failures, nextPageToken }) => (
        <>
          {failures.length === 0 ? (
            <Empty>There are no clusters yet.</Empty>
          ) : (
            <Table columns={["Lost", "Outcome", "Replicas", "Unplaced", "Stranded", "Applications short"]}>
              {worstFirst(failures.map((failure) => ({ failure, ...outcome(failure) }))).map(Row)}
            </Table>
          )}
          <p class="filters">
            <button onClick={() => setAttempt(attempt + 1)}>Refresh</button>
            <span class="faint">
              Worked out <Ago time={page.time} />
            </span>
          </p>
          <Pager next={nextPageToken} />
        </>
      )}
    </Loaded>
  );
}

function Row({ failure, state, text }: Condition & { failure: Schema["Headroom"] }): JSX.Element {
  const { kind, name, replicas, unplaced, stranded, shortfalls } = failure;
  return (
    <tr key={`${kind} ${name}`}>
      <td class="subject">
        {kind === "cluster" ? <ClusterLink name={name} /> : <b>{name}</b>} <span class="faint note">{kind}</span>
      </td>
      <td>
        <Badge state={state} text={text} />
      </td>
      <td>{number(replicas)}</td>
      <td>{number(unplaced)}</td>
      <td>{number(stranded)}</td>
      <td class="wide">
        {shortfalls.map(({ application, unplaced, stranded }) => (
          <p key={application}>
            <AppLink name={application} /> <span class="faint">{number(unplaced + stranded)} short</span>
          </p>
        ))}
      </td>
    </tr>
  );
}
