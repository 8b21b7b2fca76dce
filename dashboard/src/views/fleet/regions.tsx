// Clusters by region, with their room. A small fleet shows each cluster too.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { useQuery } from "../../api/query";
import { useClusters } from "../../api/reads";
import { number } from "../../format";
import { Bar, Meter } from "../../parts/bars";
import { ClusterLink } from "../../parts/links";
import { Pager, useParameter } from "../../parts/listing";
import { Empty, Loaded, Panel } from "../../parts/panel";
import { health, tone } from "../../parts/state";
import { href } from "../../place";

const SMALL_FLEET = 40;

/** As ListRegions groups it. */
export function whereIs({ spec, labels }: Schema["Cluster"]): { provider: string; region: string } {
  return { provider: spec?.provider || (labels.provider ?? ""), region: spec?.region || (labels.region ?? "") };
}

export function Regions(): JSX.Element {
  const params = { query: { pageToken: useParameter("page") } };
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
              <Pager next={nextPageToken} />
            </>
          )
        }
      </Loaded>
    </Panel>
  );
}

function Region({ of, all }: { of: Schema["Region"]; all: Schema["Cluster"][] }): JSX.Element {
  const { provider, region, room, countedClusters: counted } = of;
  const { ready = 0, total = 0 } = of.clusters ?? {};
  const members = all.filter((it) => whereIs(it).provider === provider && whereIs(it).region === region);
  const parts = [
    { kind: "ready", count: ready },
    { kind: "unreachable", count: total - ready },
  ];
  return (
    <article class={ready < total ? "region troubled" : "region"}>
      <header>
        <a class="name" href={href("clusters", { provider, region })}>
          {region || "No region"} <span class="faint">{provider}</span>
        </a>
        <span class="faint">{`${number(ready)}/${number(total)} ready`}</span>
      </header>
      {members.length === 0 && <Bar parts={parts} pips />}
      {counted > 0 && <Meter room={room} of="cpuMillis" />}
      {counted > 0 && <Meter room={room} of="memoryBytes" />}
      {counted === 0 && <p class="faint">Its room cannot be seen.</p>}
      {counted > 0 && counted < ready && <p class="faint">This is the room of only {number(counted)}.</p>}
      <ul>
        {members.map((it) => (
          <li key={it.name} class={`dot ${tone(health(it).state)}`} title={health(it).text}>
            <ClusterLink name={it.name} />
          </li>
        ))}
      </ul>
    </article>
  );
}
