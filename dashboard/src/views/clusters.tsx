// Clusters, worst first, with filters.

import type { JSX } from "preact";

import type { Schema } from "../api/client";
import { useClusters } from "../api/reads";
import { count, number } from "../format";
import { Meter } from "../parts/bars";
import { Heading } from "../parts/heading";
import { ClusterLink } from "../parts/links";
import {
  Chip,
  PAGE_SIZE,
  Pager,
  Table,
  TextFilter,
  Toggle,
  usePageToken,
  useParameter,
  useSettled,
} from "../parts/listing";
import { Message } from "../parts/message";
import { Empty, Loaded } from "../parts/panel";
import { ClusterBadges, health } from "../parts/state";
import { whereIs } from "./fleet/regions";

/** Each is a field of ListClustersRequest. */
const CHOICES = {
  troubled: "In trouble",
  cordoned: "Cordoned or drained",
  diverted: "Diverted",
  schedulable: "Schedulable",
  agent: "By agent",
};

export const isByAgent = (cluster: Schema["Cluster"]): boolean => cluster.server === "agent";

export function Clusters(): JSX.Element {
  const query = useSettled(useParameter("q") ?? "");
  const only = useParameter("only")?.toLowerCase();
  const pageToken = usePageToken();
  const where = { provider: useParameter("provider"), region: useParameter("region") };
  const choice = only && Object.hasOwn(CHOICES, only) ? { [only]: true } : {};
  const clusters = useClusters({ query, ...choice, ...where, worstFirst: true, pageSize: PAGE_SIZE, pageToken });
  const isFiltered = [query, pageToken, only].some(Boolean) || (where.provider ?? where.region) !== undefined;
  const none = isFiltered ? "No cluster matches." : "There are none yet. Add one with `skerry cluster add`.";
  return (
    <>
      <Heading title="Clusters" />
      <section class="panel" aria-label="Clusters" tabIndex={-1}>
        <div class="filters">
          <TextFilter name="q" label="Filter by name, region or label" />
          {Object.entries(where).map(
            ([name, value]) => value !== undefined && <Chip key={name} name={name} label={value || `no ${name}`} />,
          )}
          {Object.entries(CHOICES).map(([value, label]) => (
            <Toggle key={value} name="only" value={value}>
              {label}
            </Toggle>
          ))}
        </div>
        <Loaded query={clusters}>
          {({ clusters, nextPageToken, totalSize }) => (
            <>
              {clusters.length === 0 ? (
                <Empty>
                  <Message text={none} />
                </Empty>
              ) : (
                <Table columns={["Cluster", "State", "Region", "Nodes", "CPU", "Memory", "Labels"]}>
                  {clusters.map(Row)}
                </Table>
              )}
              <Pager next={nextPageToken} total={totalSize > 0 ? count(totalSize, "cluster") : undefined} />
            </>
          )}
        </Loaded>
      </section>
    </>
  );
}

export function tags(labels: Record<string, string>): JSX.Element {
  const all = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return (
    <span class="badges">
      {all.sort().map((label) => (
        <code key={label}>{label}</code>
      ))}
    </span>
  );
}

function Row(cluster: Schema["Cluster"]): JSX.Element {
  const { name, room, labels } = cluster;
  const { provider, region } = whereIs(cluster);
  const { state, message } = health(cluster);
  const meter = (of: "cpuMillis" | "memoryBytes"): JSX.Element => (
    <Meter room={room} of={of} brief isOld={state !== "STATE_READY"} />
  );
  return (
    <tr key={name}>
      <td class="subject">
        <ClusterLink name={name} /> {isByAgent(cluster) && <span class="faint note">by agent</span>}
      </td>
      <td title={message}>
        <ClusterBadges cluster={cluster} />
      </td>
      <td class="subject">
        {region || provider ? region : "–"} <span class="faint">{provider}</span>
      </td>
      <td>
        {room ? number(room.nodes) : "–"}
        {room && state !== "STATE_READY" && <span class="faint note">as last seen</span>}
      </td>
      <td>{meter("cpuMillis")}</td>
      <td>{meter("memoryBytes")}</td>
      <td class="labels">{Object.keys(labels).length > 0 && tags(labels)}</td>
    </tr>
  );
}
