// Decisions, newest first, each with what it changed.

import type { JSX } from "preact";
import { useState } from "preact/hooks";

import type { Schema } from "../../api/client";
import { useDecisions, useRevisions } from "../../api/reads";
import { objectName, word } from "../../format";
import { Ago } from "../../parts/ago";
import { Message } from "../../parts/message";
import { differ, Moves } from "../../parts/moves";
import { Disclosure, Loaded, Panel } from "../../parts/panel";
import { type AppId, here } from "../../place";
import { describeRevision } from "./compare";
import { Diff } from "./diff";
import { REASONS_ID } from "./reasons";

type Decision = Schema["Decision"];

/** One less than the largest page. */
const MOST = 999;

export function Timeline({ id }: { id: AppId }): JSX.Element | null {
  const [size, setSize] = useState(8);
  // The one more is what the last is compared with.
  const history = useDecisions(id, size + 1);
  const revisions = useRevisions(id, size + 1).data?.revisions ?? [];
  if (history.code === 404 || history.data?.length === 0) return null;
  return (
    <Panel title="Decisions">
      <Loaded query={history}>
        {(decisions) => {
          // Revisions go with their application, so those of an earlier one of this name are not to be had.
          const ended = decisions.findIndex((it) => it.cause?.kind === "KIND_DELETED");
          return (
            <>
              <ol class="timeline">
                {decisions.slice(0, size).map((it, i) => (
                  <Entry
                    key={it.number}
                    id={ended === -1 || i < ended ? id : undefined}
                    decision={it}
                    made={revisions.find(({ number }) => number === it.revision)}
                    parent={decisions.find(({ number }) => number === it.parent)}
                  />
                ))}
              </ol>
              {decisions.length > size && size < MOST && (
                <button class="more" onClick={() => setSize(Math.min(size * 3, MOST))}>
                  Show older
                </button>
              )}
            </>
          );
        }}
      </Loaded>
    </Panel>
  );
}

function targets(decision?: Decision): Map<string, Schema["WorkloadPlacement"]> {
  return new Map(decision?.workloads.map((it) => [JSON.stringify(it.object), it]));
}

interface EntryProps {
  /** Set if the decision is of the application that has the name now. */
  id?: AppId;
  decision: Decision;
  parent?: Decision;
  /** The decision's revision. */
  made?: Schema["RevisionSummary"];
}

function Entry({ id, decision, parent, made }: EntryProps): JSX.Element {
  const { number, cause, createTime, revision } = decision;
  const [before, after] = [targets(parent), targets(decision)];
  const isComparable = parent !== undefined || decision.parent === "0";
  // A deletion may leave the replicas running, and its cause says whether it does.
  const showsMoves = isComparable && cause?.kind !== "KIND_DELETED";
  return (
    <li>
      <header>
        <b>{word(cause?.kind ?? "")}</b>
        <span class="faint">{`#${number} by ${cause?.actor ?? ""}`}</span>
        <Ago time={createTime} />
      </header>
      {cause?.message !== word(cause?.kind ?? "").toLowerCase() && (
        <p>
          <Message text={cause?.message ?? ""} />
        </p>
      )}
      {[...new Map([...before, ...after])].map(([key, { object }]) => {
        const [old, now] = [before.get(key)?.target ?? {}, after.get(key)?.target ?? {}];
        const unplaced = after.get(key)?.unplaced ?? 0;
        return (
          showsMoves &&
          (differ(old, now) || unplaced > 0) && (
            <p key={key} class="change">
              <span>{objectName(object)}</span> <Moves before={old} after={now} />
              {unplaced > 0 && <span class="move down">{unplaced} unplaced</span>}
            </p>
          )
        );
      })}
      {id && made && isComparable && parent?.revision !== revision && (
        <p class="faint">Revision {describeRevision(made)}.</p>
      )}
      {id && parent && parent.revision !== revision && (
        <Disclosure summary={`What changed from revision ${parent.revision} to ${revision}`}>
          <Diff id={id} from={parent.revision} to={revision} />
        </Disclosure>
      )}
      {id && (
        <a
          href={here({ decision: number })}
          onClick={() => document.getElementById(REASONS_ID)?.scrollIntoView({ block: "center" })}
        >
          Reasons
        </a>
      )}
    </li>
  );
}
