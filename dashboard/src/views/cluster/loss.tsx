// The planner's forecast for the loss of one cluster.

import type { JSX } from "preact";

import { api, reply } from "../../api/client";
import { SLOW, useQuery } from "../../api/query";
import { useRole } from "../../api/roles";
import { Forecast } from "../../parts/forecast";
import { Empty, Loaded, Loading, Panel } from "../../parts/panel";

export function Loss({ cluster }: { cluster: string }): JSX.Element {
  const seesAll = useRole("ROLE_VIEWER");
  return (
    <Panel title="If it were lost" aside={<span class="faint">A forecast. Nothing is changed.</span>}>
      {seesAll === undefined && <Loading />}
      {seesAll === false && <Empty>This takes the role viewer in every namespace.</Empty>}
      {seesAll && <LossForecast cluster={cluster} />}
    </Panel>
  );
}

function LossForecast({ cluster }: { cluster: string }): JSX.Element {
  const params = { query: { "loss.clusters": [cluster] } };
  const forecast = useQuery((signal) => reply(api.GET("/v1/fleet:simulate", { params, signal })), params, SLOW);
  return <Loaded query={forecast}>{(data) => <Forecast forecast={data} success="Fails over" />}</Loaded>;
}
