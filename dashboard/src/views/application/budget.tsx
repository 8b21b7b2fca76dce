// A disruption budget for the whole fleet, and who holds it.

import type { JSX } from "preact";

import type { Schema } from "../../api/client";
import { count, number, sum } from "../../format";
import { Bar, Legend } from "../../parts/bars";
import { ClusterLink } from "../../parts/links";
import { Panel, useFew } from "../../parts/panel";
import { Badge } from "../../parts/state";

export function Budget({ budget: { object, allowance, shares } }: { budget: Schema["BudgetStatus"] }): JSX.Element {
  const holders = shares.toSorted((a, b) => Number(b.draining) - Number(a.draining) || b.held - a.held);
  const lent = sum(shares.map(({ held }) => held));
  const [shown, more] = useFew(holders, 8);
  return (
    <Panel title="Disruption budget" aside={<Legend kinds={["held", "returning"]} />}>
      <p class="lead">
        <code>{object?.name}</code> lets <b>{count(allowance, "pod")}</b> be down in the whole fleet.
      </p>
      {lent < allowance && (
        <p class="faint">
          {lent === 0 ? "No cluster holds a share" : `Only ${number(lent)} of that is lent`}. Replicas that are
          unplaced, not ready or out of sight count as down, and use the budget first.
        </p>
      )}
      <ul class="lanes">
        {shown.map(({ cluster, share, held, healthy, draining }) => {
          const parts = [
            { kind: "held", count: share },
            { kind: "returning", count: held - share },
          ];
          return (
            <li key={cluster}>
              <ClusterLink name={cluster} />
              <span class="ratio">holds {number(held)}</span>
              <Bar parts={parts} scale={Math.max(allowance, held)} pips />
              <span class="faint">{healthy === undefined ? "not seen" : `${number(healthy)} healthy`}</span>
              {draining ? <Badge state="STATE_PROGRESSING" text="Draining" /> : <span />}
            </li>
          );
        })}
      </ul>
      {more}
    </Panel>
  );
}
