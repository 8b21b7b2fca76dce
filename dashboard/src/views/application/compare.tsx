// Compares any two revisions. The address holds both, so that a comparison can be shared.

import type { JSX } from "preact";

import type { Schema } from "../../api/client";
import { useRevisions } from "../../api/reads";
import { useParameter } from "../../parts/listing";
import { Empty, Loaded, Panel } from "../../parts/panel";
import { type AppId, refine } from "../../place";
import { Diff } from "./diff";

type Revision = Schema["RevisionSummary"];

const OUTCOMES: Partial<Record<Schema["RevisionOutcome"], string>> = {
  REVISION_OUTCOME_HEALTHY: "has been healthy",
  REVISION_OUTCOME_UNHEALTHY: "has never been healthy",
  REVISION_OUTCOME_UNPROVEN: "has not been seen healthy",
};

export function describeRevision({ number, author, outcome, restores }: Revision): string {
  const copy = restores === "0" ? "" : ` (a rollback to ${restores})`;
  return `${number}${copy}${author && `, by ${author},`} ${OUTCOMES[outcome] ?? "has no known outcome"}`;
}

function Choice(props: { label: string; name: string; value: string; revisions: Revision[] }): JSX.Element {
  const chosen = props.revisions.find(({ number }) => number === props.value);
  return (
    <label>
      {props.label}
      <select
        name={props.name}
        value={props.value}
        onChange={(event) => refine({ [props.name]: event.currentTarget.value })}
      >
        {props.revisions.map((revision) => (
          <option value={revision.number}>{describeRevision(revision)}</option>
        ))}
      </select>
      <span class="faint">{[chosen?.message, chosen?.sourceCommit].filter(Boolean).join(" · ")}</span>
    </label>
  );
}

export function Compare({ id }: { id: AppId }): JSX.Element {
  const history = useRevisions(id, 1000);
  const [latest, previous] = history.data?.revisions ?? [];
  const from = useParameter("from") ?? previous?.number;
  const to = useParameter("to") ?? latest?.number;
  return (
    <Panel title="Revisions">
      <Loaded query={history}>
        {({ revisions }) =>
          from === undefined || to === undefined ? (
            <Empty>There is only one revision.</Empty>
          ) : (
            <>
              <div class="fields">
                <Choice label="From revision" name="from" value={from} revisions={revisions} />
                <Choice label="To revision" name="to" value={to} revisions={revisions} />
              </div>
              <Diff key={`${from} ${to}`} id={id} from={from} to={to} />
            </>
          )
        }
      </Loaded>
    </Panel>
  );
}
