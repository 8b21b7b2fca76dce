// The events of the application's objects and pods, newest first.

import type { JSX } from "preact";

import { api } from "../../api/client";
import { number, objectName } from "../../format";
import { Ago } from "../../parts/ago";
import { ClusterLink } from "../../parts/links";
import { Table, Toggle, useParameter } from "../../parts/listing";
import { useFew } from "../../parts/panel";
import { Badge } from "../../parts/state";
import { Inspection, type Subject, useReading } from "./inspection";

export function Events({ id, clusters }: Subject): JSX.Element {
  const route = "/v1/namespaces/{namespace}/applications/{application}/events";
  const params = {
    path: id,
    query: { cluster: useParameter("in"), warningsOnly: useParameter("only") === "warnings" },
  };
  const reading = useReading((signal) => api.GET(route, { params, signal, parseAs: "stream" }), "events", params);
  const newestFirst = reading.items.toSorted((a, b) => Date.parse(b.time ?? "") - Date.parse(a.time ?? ""));
  const [shown, more] = useFew(newestFirst, 50);
  const filters = (
    <Toggle name="only" value="warnings">
      Warnings
    </Toggle>
  );
  return (
    <Inspection title="Events" clusters={clusters} reading={reading} filters={filters}>
      <Table columns={["Object", "Cluster", "Reason", "Message", "Last seen"]}>
        {shown.map(({ cluster, uid, object, type, reason, message, count, time }) => (
          <tr key={`${cluster} ${uid}`}>
            <td class="subject">{objectName(object)}</td>
            <td class="subject">
              <ClusterLink name={cluster} />
            </td>
            <td>
              <Badge state={type === "Warning" ? "STATE_DEGRADED" : "STATE_APPLIED"} text={reason} />
            </td>
            <td class="wide">
              {message} {count > 1 && <span class="faint">({number(count)} times)</span>}
            </td>
            <td>
              <Ago time={time} />
            </td>
          </tr>
        ))}
      </Table>
      {more}
    </Inspection>
  );
}
