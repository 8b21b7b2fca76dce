// Clusters by region, with their room. A small fleet shows each cluster too.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { useQuery } from "../../api/query";
import { useClusters } from "../../api/reads";
import { number } from "../../format";
import { Bar, Meter, type Part } from "../../parts/bars";
import { ClusterLink } from "../../parts/links";
import { Pager, usePageToken } from "../../parts/listing";
import { Empty, Loaded, Panel } from "../../parts/panel";
import { conditions, tone } from "../../parts/state";
import { href } from "../../place";

const SMALL_FLEET = 40;

/** As ListRegions groups it. */
export function whereIs({ spec, labels }: Schema["Cluster"]): { provider: string; region: string } {
  return { provider: spec?.provider || (labels.provider ?? ""), region: spec?.region || (labels.region ?? "") };
}

export function clusterParts(counts?: Schema["ClusterCounts"]): Part[] {
  const { total = 0, ready = 0, cordoned = 0 } = counts ?? {};
  return [
    { kind: "ready", count: ready - cordoned },
    { kind: "cordoned", count: cordoned },
    { kind: "unreachable", count: total - ready },
  ];
}

export function Regions(): JSX.Element {
  const params = { query: { pageToken: usePageToken() } };
  const regions = useQuery((signal) => reply(api.GET("/v1/regions", { params, signal })), params);
  const { data } = useClusters({ pageSize: SMALL_FLEET });
  const clusters = data?.nextPageToken === "" ? data.clusters : [];
  return (
    <Panel title="Regions">
      <Loaded query={regions}>
        {({ regions, nextPageToken }) =>
          regions.length === 0 && !params.query.pageToken ? (
            <Empty>
              There are no clusters yet. Add one with <code>skerry cluster add</code>.
            </Empty>
          ) : (
            <>
              <div class="regions">
                {regions.map((it) => (
                  <Region key={`${it.provider} ${it.region}`} of={it} all={clusters} />
                ))}
              </div>
              {(nextPageToken || params.query.pageToken) && <Pager next={nextPageToken} />}
            </>
          )
        }
      </Loaded>
    </Panel>
  );
}

function Region({ of, all }: { of: Schema["Region"]; all: Schema["Cluster"][] }): JSX.Element {
  const { provider, region, room, countedClusters: counted } = of;
  const { ready = 0, total = 0, cordoned = 0 } = of.clusters ?? {};
  const members = all.filter((it) => whereIs(it).provider === provider && whereIs(it).region === region);
  return (
    <article class={ready < total ? "region troubled" : "region"}>
      <header>
        <a class="name" href={href("clusters", { provider, region })}>
          {region || "No region"} <span class="faint">{provider}</span>
        </a>
        <span class="faint">{`${number(ready - cordoned)}/${number(total)} ready`}</span>
      </header>
      {members.length === 0 && <Bar parts={clusterParts(of.clusters)} pips />}
      {counted > 0 && <Meter room={room} of="cpuMillis" />}
      {counted > 0 && <Meter room={room} of="memoryBytes" />}
      {counted === 0 && (
        <p class="faint">{ready > cordoned || ready === 0 ? "Its room cannot be seen." : "It takes nothing new."}</p>
      )}
      {counted > 0 && counted < total && <p class="faint">This is the room of only {number(counted)}.</p>}
      <ul>
        {members.map((cluster) => {
          const [{ state, text }] = conditions(cluster);
          return (
            <li key={cluster.name} class={`dot ${tone(state)}`}>
              <ClusterLink name={cluster.name} />{" "}
              {state !== "STATE_READY" && <span class="faint">{text.toLowerCase()}</span>}
            </li>
          );
        })}
      </ul>
    </article>
  );
}
