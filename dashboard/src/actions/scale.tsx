// Sets a workload's count, after a forecast of where its replicas would go.

import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { api, reply, type Schema } from "../api/client";
import { Refusal } from "../api/http";
import { objectName } from "../format";
import { Forecast } from "../parts/forecast";
import { useSettled } from "../parts/listing";
import { type AppId, nameOf } from "../place";
import { Confirmation, type Proposal } from "./action";

async function propose(
  id: AppId,
  key: Schema["ObjectKey"] | undefined,
  typed: string,
  signal: AbortSignal,
): Promise<Proposal> {
  if (!/^\d{1,7}$/.test(typed)) throw new Refusal(400, "give a whole number of replicas");
  const route = "/v1/namespaces/{namespace}/applications/{application}";
  const { etag } = await reply(api.GET(route, { params: { path: id }, signal }));
  const workload = [key?.kind, key?.namespace, key?.name].join("/");
  const scale = { name: nameOf(id), workload, replicas: Number(typed) };
  const [forecast] = await Promise.all([
    reply(api.POST("/v1/fleet:simulate", { body: { scale }, signal })),
    api.POST("/v1/applications:scale", { body: { ...scale, validateOnly: true }, signal }),
  ]);
  return {
    preview: (
      <>
        {scale.replicas === 0 && <p class="notice failed">Every replica of {objectName(key)} would stop.</p>}
        <Forecast forecast={forecast} success={scale.replicas === 0 ? "Stops" : "Fits"} />
      </>
    ),
    commit: () => api.POST("/v1/applications:scale", { body: { ...scale, etag } }),
  };
}

export function Scale({ id, workloads }: { id: AppId; workloads: Schema["Workload"][] }): JSX.Element {
  const [index, setIndex] = useState(0);
  const [edited, setEdited] = useState<string>();
  const typed = edited ?? String(workloads[index]?.replicas);
  const settled = useSettled(typed);
  const choose = (chosen: number): void => {
    setIndex(chosen);
    setEdited(undefined);
  };
  return (
    <>
      <div class="fields">
        <label>
          Workload
          <select value={index} onChange={(event) => choose(event.currentTarget.selectedIndex)}>
            {workloads.map(({ object }, i) => (
              <option value={i}>{objectName(object)}</option>
            ))}
          </select>
        </label>
        <label>
          Replicas in the whole fleet
          <input
            type="number"
            min={0}
            value={typed}
            autofocus
            onInput={(event) => setEdited(event.currentTarget.value)}
          />
        </label>
      </div>
      <Confirmation
        propose={(signal) => propose(id, workloads[index]?.object, settled, signal)}
        inputs={[index, settled]}
        isChanging={typed !== settled}
      />
    </>
  );
}
