// Clusters, with filters.

import type { JSX } from "preact";

import type { Schema } from "../api/client";
import { useClusters } from "../api/reads";
import { number } from "../format";
import { Meter } from "../parts/bars";
import { Heading } from "../parts/heading";
import { ClusterLink } from "../parts/links";
import { PAGE_SIZE, Pager, Table, TextFilter, Toggle, useParameter, useSettled } from "../parts/listing";
import { Empty, Loaded } from "../parts/panel";
import { Badge, health } from "../parts/state";
import { whereIs } from "./fleet/regions";

export function Clusters(): JSX.Element {
  const [query, troubled] = [useSettled(useParameter("q") ?? ""), useParameter("only") === "troubled"];
  const pageToken = useParameter("page");
  const where = { provider: useParameter("provider"), region: useParameter("region") };
  const clusters = useClusters({ query, troubled, ...where, pageSize: PAGE_SIZE, pageToken });
  const isFiltered = query || pageToken || troubled || (where.provider ?? where.region) !== undefined;
  return (
    <>
      <Heading title="Clusters" />
      <section class="panel">
        <div class="filters">
          <TextFilter name="q" label="Filter by name, region or label" />
          <Toggle name="only" value="troubled">
            In trouble
          </Toggle>
          {Object.entries(where).map(
            ([name, value]) =>
              value !== undefined && (
                <Toggle key={name} name={name} value={value}>
                  {value || `no ${name}`} ×
                </Toggle>
              ),
          )}
        </div>
        <Loaded query={clusters}>
          {({ clusters, nextPageToken }) => (
            <>
              {clusters.length === 0 ? (
                <Empty>
                  {isFiltered ? "No cluster matches." : "There are none yet. Add one with skerry cluster add."}
                </Empty>
              ) : (
                <Table columns={["Cluster", "State", "Region", "Nodes", "CPU", "Memory", "Labels"]}>
                  {clusters.map(Row)}
                </Table>
              )}
              <Pager next={nextPageToken} />
            </>
          )}
        </Loaded>
      </section>
    </>
  );
}

export function tags(labels: Record<string, string>): JSX.Element[] {
  const all = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return all.sort().map((label) => <code key={label}>{label}</code>);
}

function Row(cluster: Schema["Cluster"]): JSX.Element {
  const { name, room, labels } = cluster;
  const { provider, region } = whereIs(cluster);
  return (
    <tr key={name}>
      <td>
        <ClusterLink name={name} />
      </td>
      <td title={health(cluster).message}>
        <Badge {...health(cluster)} />
      </td>
      <td>
        {region} <span class="faint">{provider}</span>
      </td>
      <td>{room ? number(room.nodes) : "–"}</td>
      <td>
        <Meter room={room} of="cpuMillis" brief />
      </td>
      <td>
        <Meter room={room} of="memoryBytes" brief />
      </td>
      <td class="why">{tags(labels)}</td>
    </tr>
  );
}
