// One application: its heading, its actions, and the tab that is chosen.

import type { JSX } from "preact";
import { useRef } from "preact/hooks";

import { ApplicationActions } from "../../actions/application";
import { api, reply, type Schema } from "../../api/client";
import { isCurrent, type Query, useQuery } from "../../api/query";
import { useRole } from "../../api/roles";
import { list, number } from "../../format";
import { Ago } from "../../parts/ago";
import { Facts, Heading } from "../../parts/heading";
import { useParameter } from "../../parts/listing";
import { Message, Sentence } from "../../parts/message";
import { Empty, Loaded } from "../../parts/panel";
import { Badge, tone } from "../../parts/state";
import { type AppId, href, namespaceHref } from "../../place";
import { Compare } from "./compare";
import { Events } from "./events";
import { Logs } from "./logs";
import { Overview } from "./overview";
import { Pods } from "./pods";
import { Timeline } from "./timeline";

interface Settings {
  application: Schema["Application"];
  policy?: Schema["Policy"];
}

/** The value of the parameter `tab`, and what the tab is called. */
const VIEWER_TABS = { "": "Overview", revisions: "Revisions" };
const DEBUGGER_TABS = { ...VIEWER_TABS, pods: "Pods", events: "Events", logs: "Logs" };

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
  const hadStatus = useRef(false);
  hadStatus.current ||= status.data !== undefined;
  const stages = stored.data && (stored.data.policy?.spec?.rollout?.stages ?? []);

  const above = (
    <>
      <a href={href("applications")}>Applications</a> / <a href={namespaceHref(id.namespace)}>{id.namespace}</a>
    </>
  );
  const isRolledBack = status.data?.rollout?.phase === "PHASE_ROLLED_BACK";
  const badge = status.data && isCurrent(status) && (
    <Badge state={status.data.state} text={isRolledBack ? "Rolled back" : undefined} />
  );
  const actions = status.data && stored.data && (
    <ApplicationActions id={id} application={stored.data.application} status={status.data} stages={stages ?? []} />
  );
  return (
    <>
      <Heading title={id.application} above={above} badge={badge} actions={actions} />
      {status.code === 404 ? (
        <>
          <NoStatus stored={stored} hadStatus={hadStatus.current} />
          <Timeline id={id} />
        </>
      ) : (
        <Loaded query={status}>{(data) => <Summary status={data} stored={stored} />}</Loaded>
      )}
      {status.data && <Tabs id={id} status={status.data} isStale={!isCurrent(status)} stages={stages} />}
    </>
  );
}

function NoStatus({ stored, hadStatus }: { stored: Query<Settings>; hadStatus: boolean }): JSX.Element {
  if (hadStatus || stored.data?.application.deleteTime) return <Empty>It has been deleted.</Empty>;
  if (stored.code === 404) return <Empty>There is no such application.</Empty>;
  return <Loaded query={stored}>{() => <Empty>It has not been planned yet.</Empty>}</Loaded>;
}

function Tabs(props: {
  id: AppId;
  status: Schema["Status"];
  isStale: boolean;
  stages?: Schema["Stage"][];
}): JSX.Element {
  const { id, status } = props;
  const tabs = useRole("ROLE_DEBUGGER", id.namespace) ? DEBUGGER_TABS : VIEWER_TABS;
  const chosen = useParameter("tab") ?? "";
  const clusters = status.clusters.map(({ cluster }) => cluster);
  const views = new Map([
    ["revisions", <Compare id={id} />],
    ["pods", <Pods id={id} clusters={clusters} />],
    ["events", <Events id={id} clusters={clusters} />],
    ["logs", <Logs id={id} clusters={clusters} />],
  ]);
  return (
    <>
      <nav class="tabs" aria-label="Parts of the application">
        {Object.entries(tabs).map(([tab, name]) => (
          <a
            key={tab}
            href={href(`applications/${id.namespace}/${id.application}`, { tab: tab || undefined })}
            aria-current={tab === chosen && "page"}
          >
            {name}
          </a>
        ))}
      </nav>
      {views.get(chosen) ?? <Overview {...props} />}
    </>
  );
}

/** The revisions that the clusters are given, newest first. */
function assignedRevisions({ clusters }: Schema["Status"]): string[] {
  const revisions = new Set(clusters.map(({ revision }) => revision));
  revisions.delete("0");
  return [...revisions].sort((a, b) => Number(b) - Number(a));
}

function Summary(props: { status: Schema["Status"]; stored: Query<Settings> }): JSX.Element {
  const { status } = props;
  const { data: stored, error, code } = props.stored;
  const { desired = 0, ready = 0, unknown = 0, unplaced = 0 } = status.replicas ?? {};
  const assigned = assignedRevisions(status);
  const facts = {
    Wanted: desired > 0 && number(desired),
    Ready: desired + ready > 0 && number(ready),
    Unknown: unknown > 0 && number(unknown),
    Unplaced: unplaced > 0 && number(unplaced),
    Revision: list(assigned),
    "Latest revision": !assigned.includes(status.revision) && `${status.revision}, in no cluster`,
    Policy: stored && (stored.policy?.name.split("/")[3] ?? "The defaults"),
    "Managed by": stored?.application.manager,
    Paused: stored?.application.paused ? "Everywhere" : list(stored?.application.pausedClusters ?? []),
    Rollouts: stored?.application.rolloutPaused && "Paused",
    "Kept out of": list(stored?.application.excludedClusters ?? []),
    Edited: stored && <Ago time={stored.application.updateTime} />,
    Checked: <Ago time={status.observeTime} />,
  };
  return (
    <>
      {status.message && (
        <p class={`notice ${tone(status.state)}`}>
          <Message text={status.message} />
        </p>
      )}
      {status.advice && (
        <p class="notice">
          <Message text={status.advice} />
        </p>
      )}
      {error !== undefined && code !== 404 && (
        <p class="notice">
          Its policy and its pauses cannot be read: <Sentence text={error} />
        </p>
      )}
      <Facts facts={facts} />
    </>
  );
}
