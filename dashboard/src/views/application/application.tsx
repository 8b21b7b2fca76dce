// One application: where it runs, how a change is reaching it, and why it is where it is.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { isCurrent, type Query, useQuery } from "../../api/query";
import { number } from "../../format";
import { Ago } from "../../parts/ago";
import { Facts, Heading } from "../../parts/heading";
import { Message } from "../../parts/message";
import { Empty, Loaded } from "../../parts/panel";
import { Badge, tone } from "../../parts/state";
import { type AppId, href } from "../../place";
import { Budget } from "./budget";
import { Hooks } from "./hooks";
import { Objects } from "./objects";
import { Reasons } from "./reasons";
import { Replicas } from "./replicas";
import { Rollout } from "./rollout";
import { Timeline } from "./timeline";

interface Settings {
  application: Schema["Application"];
  policy?: Schema["Policy"];
}

async function settings(path: AppId, signal: AbortSignal): Promise<Settings> {
  const route = "/v1/namespaces/{namespace}/applications/{application}";
  const application = await reply(api.GET(route, { params: { path }, signal }));
  const policy = application.policy.split("/")[3];
  if (!policy) return { application };
  const params = { path: { namespace: path.namespace, policy } };
  return {
    application,
    policy: await reply(api.GET("/v1/namespaces/{namespace}/policies/{policy}", { params, signal })),
  };
}

export function Application({ id }: { id: AppId }): JSX.Element {
  const route = "/v1/namespaces/{namespace}/applications/{application}/status";
  const status = useQuery((signal) => reply(api.GET(route, { params: { path: id }, signal })), id);
  const stored = useQuery((signal) => settings(id, signal), id);
  const above = (
    <>
      <a href={href("applications")}>Applications</a> /{" "}
      <a href={href("applications", { q: `${id.namespace}/` })}>{id.namespace}</a>
    </>
  );
  const badge = status.data && isCurrent(status) && <Badge state={status.data.state} />;
  return (
    <>
      <Heading title={id.application} above={above} badge={badge} />
      {status.code === 404 && stored.code === 404 ? (
        <Empty>There is no such application now. If there was one, its decisions are below.</Empty>
      ) : status.code === 404 ? (
        <Loaded query={stored}>{() => <Empty>It has not been planned yet.</Empty>}</Loaded>
      ) : (
        <Loaded query={status}>{(data) => <Summary status={data} stored={stored} />}</Loaded>
      )}
      {status.code !== 403 && (
        <div class="columns">
          {status.data && (
            <div class={isCurrent(status) ? "stack" : "stack stale"}>
              <Replicas status={status.data} />
              <Rollout status={status.data} stages={stored.data && (stored.data.policy?.spec?.rollout?.stages ?? [])} />
              {status.data.budgets.map((budget) => (
                <Budget budget={budget} />
              ))}
              {status.data.hooks.length > 0 && <Hooks runs={status.data.hooks} />}
              <Reasons id={id} decision={status.data.decision} />
              <Objects objects={status.data.objects} />
            </div>
          )}
          <Timeline id={id} />
        </div>
      )}
    </>
  );
}

function Summary(props: { status: Schema["Status"]; stored: Query<Settings> }): JSX.Element {
  const [{ status }, { data: stored, error, code }] = [props, props.stored];
  const { ready = 0, desired = 0, unknown = 0, unplaced = 0 } = status.replicas ?? {};
  const facts = {
    Wanted: number(desired),
    Ready: number(ready),
    Unknown: unknown > 0 && number(unknown),
    Unplaced: unplaced > 0 && number(unplaced),
    Revision: status.revision,
    Policy: stored && (stored.policy?.name.split("/")[3] ?? "The defaults"),
    "Managed by": stored?.application.manager,
    Paused: stored?.application.paused ? "Everywhere" : stored?.application.pausedClusters.join(", "),
    Changed: <Ago time={status.updateTime} />,
    Checked: <Ago time={status.observeTime} />,
  };
  return (
    <>
      {status.advice && (
        <p class="notice">
          <Message text={status.advice} />
        </p>
      )}
      {status.message && (
        <p class={`notice ${tone(status.state)}`}>
          <Message text={status.message} />
        </p>
      )}
      {error !== undefined && code !== 404 && <p class="notice">Its policy and its pauses cannot be read: {error}.</p>}
      <Facts facts={facts} />
    </>
  );
}
