// One cluster: its room, what runs there, and what losing it would do.

import type { JSX } from "preact";

import { ClusterActions } from "../../actions/cluster";
import { api, reply, type Schema } from "../../api/client";
import { isCurrent, useQuery } from "../../api/query";
import { count } from "../../format";
import { Ago } from "../../parts/ago";
import { Meter } from "../../parts/bars";
import { Facts, Heading } from "../../parts/heading";
import { Empty, Loaded, Panel } from "../../parts/panel";
import { Message } from "../../parts/message";
import { ClusterBadges, health } from "../../parts/state";
import { href } from "../../place";
import { ApplicationList } from "../applications";
import { isByAgent, tags } from "../clusters";
import { whereIs } from "../fleet/regions";
import { Connection } from "./connection";
import { Loss } from "./loss";

export function Cluster({ name }: { name: string }): JSX.Element {
  const params = { path: { cluster: name } };
  const cluster = useQuery((signal) => reply(api.GET("/v1/clusters/{cluster}", { params, signal })), params);
  const badge = cluster.data && isCurrent(cluster) && <ClusterBadges cluster={cluster.data} />;
  const actions = cluster.data && <ClusterActions cluster={cluster.data} />;
  return (
    <>
      <Heading title={name} above={<a href={href("clusters")}>Clusters</a>} badge={badge} actions={actions} />
      {cluster.code === 404 ? (
        <Empty>There is no such cluster in the fleet.</Empty>
      ) : (
        <>
          <Loaded query={cluster}>{(data) => <Description cluster={data} />}</Loaded>
          <Panel title="What runs here">
            <ApplicationList cluster={name} />
          </Panel>
          <Loss cluster={name} />
          <Connection cluster={name} />
        </>
      )}
    </>
  );
}

function Description({ cluster }: { cluster: Schema["Cluster"] }): JSX.Element {
  const { spec, room, labels, health: seen } = cluster;
  const [{ provider, region }, { message }] = [whereIs(cluster), health(cluster)];
  const facts = {
    Provider: provider,
    Region: region,
    Zones: spec?.zones.join(", "),
    "Reached by": isByAgent(cluster) ? "Its agent" : cluster.server,
    "Drained by": cluster.drainedBy,
    Kubernetes: seen?.kubernetesVersion,
    [seen?.ready ? "Became ready" : "Lost"]: <Ago time={seen?.changeTime} />,
    "Managed by": cluster.manager,
    Autoscaling: spec?.elastic && "Adds nodes",
    Limit: spec?.maxApplications !== undefined && count(spec.maxApplications, "application"),
    Taints: spec?.taints.map(({ key, value, effect }) => `${key}${value && "="}${value}:${effect}`).join(", "),
    Labels: Object.keys(labels).length > 0 && tags(labels),
  };
  const nodes = room && `${count(room.nodes, "node")}${message ? ", as last seen" : ""}`;
  return (
    <>
      {message && (
        <p class="notice failed">
          <Message text={message} />
        </p>
      )}
      <Facts facts={facts} />
      <Panel title="Room" aside={<span class="faint">{nodes}</span>}>
        <div class="meters">
          <Meter room={room} of="cpuMillis" isOld={message !== ""} />
          <Meter room={room} of="memoryBytes" isOld={message !== ""} />
          <Meter room={room} of="pods" isOld={message !== ""} />
        </div>
      </Panel>
    </>
  );
}
