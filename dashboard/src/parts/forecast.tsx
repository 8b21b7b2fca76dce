// The planner's forecast: what a loss or a change would do to each application, worst first.

import type { JSX } from "preact";

import type { Schema } from "../api/client";
import { count, list, number, sum } from "../format";
import { AppLink } from "./links";
import { Table } from "./listing";
import { Message, Notices } from "./message";
import { differ, Moves } from "./moves";
import { Empty, useFew } from "./panel";
import { Badge, type State, worstFirst } from "./state";

type Application = Schema["ApplicationForecast"];

interface Outcome {
  state: State;
  text: string;
  /** The replicas that it concerns. */
  replicas: number;
}

function replicasIn({ plan }: Application, clusters: string[]): number {
  const counts = (plan?.workloads ?? []).flatMap((workload) => Object.entries(workload.current));
  return sum(counts.filter(([cluster]) => clusters.includes(cluster)).map(([, replicas]) => replicas));
}

/** `success` is what an application does if nothing is in its way. */
function outcome(application: Application, success: string): Outcome {
  const { plan, strandedIn, staysIn, heldBy } = application;
  const unplaced = sum(plan?.workloads.map((workload) => workload.unplaced) ?? []);
  if (strandedIn.length > 0) {
    const replicas = replicasIn(application, strandedIn);
    if (replicas === 0) return { state: "STATE_DEGRADED", text: "Stranded, no replicas", replicas };
    return { state: "STATE_FAILED", text: `${number(replicas)} stranded`, replicas };
  }
  if (unplaced > 0) return { state: "STATE_FAILED", text: `${number(unplaced)} unplaced`, replicas: unplaced };
  if (heldBy) return { state: "STATE_FAILED", text: "Held", replicas: 0 };
  if (staysIn.length > 0) return { state: "STATE_DEGRADED", text: "Stays", replicas: replicasIn(application, staysIn) };
  if (plan?.shortfalls.length) return { state: "STATE_DEGRADED", text: "Policy not met", replicas: 0 };
  const hasMoves = plan?.workloads.some((workload) => differ(workload.current, workload.replicas));
  return { state: "STATE_READY", text: hasMoves ? success : "No replica moves", replicas: 0 };
}

export function Forecast({ forecast, success }: { forecast: Schema["Forecast"]; success: string }): JSX.Element {
  const { affected, removed, unplaced, stranded, warnings, unknown } = forecast;
  const rows = forecast.applications.map((application) => ({ application, ...outcome(application, success) }));
  const runsPods = ({ application }: { application: Application }): number =>
    Number(Boolean(application.plan?.workloads.length));
  const ordered = worstFirst(rows.toSorted((a, b) => b.replicas - a.replicas)).sort(
    (a, b) => runsPods(b) - runsPods(a),
  );
  const [shown, more] = useFew(ordered, 12);
  if (affected + unknown.length === 0) {
    return (
      <>
        <Notices texts={warnings} />
        <Empty>Nothing would move.</Empty>
      </>
    );
  }
  return (
    <>
      <p class="lead">
        It would affect <b>{count(affected, "application")}</b>: <b>{count(removed, "replica")}</b> would leave,{" "}
        <b>{number(unplaced)}</b> would fit nowhere, and <b>{number(stranded)}</b> would be stranded.
      </p>
      <Notices texts={warnings} />
      <Table columns={["Application", "Outcome", "Replicas"]}>
        {unknown.map(({ name, reason }) => (
          <tr key={name}>
            <td class="subject">
              <AppLink name={name} />
            </td>
            <td>
              <Badge state="STATE_UNKNOWN" text="No forecast" />
            </td>
            <td class="wide">
              <Message text={reason} />
            </td>
          </tr>
        ))}
        {shown.map(({ application, state, text }) => (
          <tr key={application.name}>
            <td class="subject">
              <AppLink name={application.name} />
            </td>
            <td>
              <Badge state={state} text={text} />
            </td>
            <td class="wide">
              <Details application={application} />
            </td>
          </tr>
        ))}
      </Table>
      {more}
    </>
  );
}

function Details({ application: { plan, strandedIn, staysIn, heldBy } }: { application: Application }): JSX.Element {
  const moved = plan?.workloads.filter((workload) => differ(workload.current, workload.replicas)) ?? [];
  return (
    <>
      {moved.map((workload) => (
        <p class="change">
          <span>{`${workload.kind}/${workload.name}`}</span>{" "}
          <Moves before={workload.current} after={workload.replicas} />
        </p>
      ))}
      {strandedIn.length > 0 && (
        <p>
          {heldBy ? "It" : "It does not fail over, and"} would wait for {list(strandedIn)}.
        </p>
      )}
      {moved.some((workload) => workload.unplaced > 0) && (
        <p>A ready replica whose replacement fits nowhere would keep running, if its cluster does.</p>
      )}
      {staysIn.length > 0 && <p>It would stay in {list(staysIn)}.</p>}
      {heldBy && <p>It would not move for now, since {heldBy}.</p>}
      {plan?.shortfalls.map((why) => (
        <p class="faint">
          <Message text={why} />
        </p>
      ))}
    </>
  );
}
