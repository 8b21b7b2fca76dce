// The planner's forecast for the loss of one cluster.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { SLOW, useQuery } from "../../api/query";
import { count, number, sum } from "../../format";
import { AppLink } from "../../parts/links";
import { Table } from "../../parts/listing";
import { differ, Moves } from "../../parts/moves";
import { Empty, Loaded, Panel, useFew } from "../../parts/panel";
import { Badge, type State, worstFirst } from "../../parts/state";

export function Loss({ cluster }: { cluster: string }): JSX.Element {
  const params = { query: { "loss.clusters": [cluster] } };
  const forecast = useQuery((signal) => reply(api.GET("/v1/fleet:simulate", { params, signal })), params, SLOW);
  return (
    <Panel title="If it were lost" aside={<span class="faint">A forecast. Nothing is changed.</span>}>
      <Loaded query={forecast}>
        {(data) =>
          data.affected > 0 || data.unknown.length > 0 ? (
            <Forecast forecast={data} />
          ) : (
            <Empty>Nothing would move.</Empty>
          )
        }
      </Loaded>
    </Panel>
  );
}

function outcome({ plan, strandedIn, heldBy }: Schema["ApplicationForecast"]): { state: State; text: string } {
  const unplaced = sum(plan?.workloads.map((it) => it.unplaced) ?? []);
  if (strandedIn.length > 0) return { state: "STATE_FAILED", text: "Stranded" };
  if (unplaced > 0) return { state: "STATE_FAILED", text: `${number(unplaced)} unplaced` };
  if (heldBy) return { state: "STATE_FAILED", text: "Held" };
  return plan?.shortfalls.length
    ? { state: "STATE_DEGRADED", text: "Policy not met" }
    : { state: "STATE_READY", text: "Fails over" };
}

function Forecast({ forecast }: { forecast: Schema["Forecast"] }): JSX.Element {
  const { affected, removed, unplaced, stranded, warnings, unknown } = forecast;
  const [shown, more] = useFew(worstFirst(forecast.applications.map((it) => ({ ...it, ...outcome(it) }))), 12);
  return (
    <>
      <p class="lead">
        It would affect <b>{count(affected, "application")}</b>: <b>{count(removed, "replica")}</b> would leave,{" "}
        <b>{number(unplaced)}</b> would fit nowhere, and <b>{number(stranded)}</b> would be stranded.
      </p>
      {warnings.map((warning) => (
        <p key={warning} class="notice">
          {warning}
        </p>
      ))}
      <Table columns={["Application", "Outcome", "Replicas"]}>
        {unknown.map(({ name, reason }) => (
          <tr key={name}>
            <td>
              <AppLink name={name} />
            </td>
            <td>
              <Badge state="STATE_UNKNOWN" text="No forecast" />
            </td>
            <td class="wide">{reason}</td>
          </tr>
        ))}
        {shown.map(({ name, plan, state, text, strandedIn, heldBy }) => (
          <tr key={name}>
            <td>
              <AppLink name={name} />
            </td>
            <td>
              <Badge state={state} text={text} />
            </td>
            <td class="wide">
              {plan?.workloads
                .filter((it) => differ(it.current, it.replicas))
                .map((it) => (
                  <p class="change">
                    <span>{`${it.kind}/${it.name}`}</span> <Moves before={it.current} after={it.replicas} />
                  </p>
                ))}
              {strandedIn.length > 0 && <p>It does not fail over, and would wait for {strandedIn.join(", ")}.</p>}
              {heldBy && <p>It would not move for now, since {heldBy}.</p>}
              {plan?.shortfalls.map((why) => (
                <p class="faint">{why}</p>
              ))}
            </td>
          </tr>
        ))}
      </Table>
      {more}
    </>
  );
}
