// The application's objects, over all clusters.

import type { JSX } from "preact";

import type { Schema } from "../../api/client";
import { objectName } from "../../format";
import { ReadyOf } from "../../parts/bars";
import { Table } from "../../parts/listing";
import { Message } from "../../parts/message";
import { Panel, useFew } from "../../parts/panel";
import { Badge, worstFirst } from "../../parts/state";

export function Objects({ objects }: { objects: Schema["ObjectStatus"][] }): JSX.Element | null {
  const [shown, more] = useFew(worstFirst(objects), 10);
  if (objects.length === 0) return null;
  return (
    <Panel title="Objects">
      <Table columns={["Object", "State", "Replicas", "Why"]}>
        {shown.map(({ object, state, replicas, message }) => (
          <tr key={JSON.stringify(object)}>
            <td class="subject" title={object?.namespace}>
              {objectName(object)}
            </td>
            <td>
              <Badge state={state} />
            </td>
            <td>{replicas && <ReadyOf counts={replicas} />}</td>
            <td class="wide faint">{message && <Message text={message} />}</td>
          </tr>
        ))}
      </Table>
      {more}
    </Panel>
  );
}
