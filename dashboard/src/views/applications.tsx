// Applications, worst first, with filters.

import type { JSX } from "preact";

import type { Schema } from "../api/client";
import { useStatuses } from "../api/reads";
import { useRole } from "../api/roles";
import { count, word } from "../format";
import { Ago } from "../parts/ago";
import { Bar, ReadyOf, replicaParts } from "../parts/bars";
import { Heading } from "../parts/heading";
import { AppLink } from "../parts/links";
import {
  Chip,
  PAGE_SIZE,
  Pager,
  Table,
  TextFilter,
  Toggle,
  usePageToken,
  useParameter,
  useSettled,
} from "../parts/listing";
import { Message } from "../parts/message";
import { Empty, Loaded } from "../parts/panel";
import { Badge, tone, TROUBLE, WORST_FIRST, worstFirst } from "../parts/state";

export function Applications(): JSX.Element {
  return (
    <>
      <Heading title="Applications" />
      <section class="panel" aria-label="Applications" tabIndex={-1}>
        <ApplicationList />
      </section>
    </>
  );
}

/** What an empty list means, for this reader. */
function nothing(cluster: string | undefined, seesAll: boolean | undefined): string {
  if (!seesAll) return cluster ? "Nothing that you may see runs here." : "There is no application that you may see.";
  return cluster ? "Skerry runs nothing here." : "There are no applications yet. Place one with `skerry apply`.";
}

/** With `cluster`, those that run there, and their replicas there. */
export function ApplicationList({ cluster }: { cluster?: string }): JSX.Element {
  const query = useSettled(useParameter("q") ?? "");
  const state = useParameter("state")?.toLowerCase();
  const only = useParameter("only");
  const namespace = useParameter("namespace");
  const pageToken = usePageToken();
  const seesAll = useRole("ROLE_VIEWER");
  const statuses = useStatuses({
    parent: namespace && `namespaces/${namespace}`,
    query,
    cluster,
    states: state === "trouble" ? TROUBLE : WORST_FIRST.filter((each) => tone(each) === state),
    unplaced: only === "unplaced",
    awaitingApproval: only === "approval",
    worstFirst: true,
    pageSize: PAGE_SIZE,
    pageToken,
  });
  const isFiltered = [query, state, only, namespace, pageToken].some(Boolean);
  return (
    <>
      <div class="filters">
        <TextFilter name="q" label="Filter by namespace or name" />
        {namespace && <Chip name="namespace" label={`In ${namespace}`} />}
        {!cluster && <Choices />}
      </div>
      <Loaded query={statuses}>
        {({ statuses, nextPageToken, totalSize }) => (
          <>
            {statuses.length === 0 ? (
              <Empty>
                <Message text={isFiltered ? "No application matches." : nothing(cluster, seesAll)} />
              </Empty>
            ) : (
              <Table
                columns={["Application", "State", cluster ? "Replicas here" : "Replicas", "Why", "Status changed"]}
              >
                {statuses.map((status) => (
                  <Row key={status.name} status={status} />
                ))}
              </Table>
            )}
            <Pager next={nextPageToken} total={totalSize > 0 ? count(totalSize, "application") : undefined} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Row({ status }: { status: Schema["Status"] }): JSX.Element {
  // Only the application's own status tells that a move out of this cluster is blocked, or will never start.
  const [here = status] = status.clusters;
  const [{ state } = status] = worstFirst([here, status]);
  const messages = [status.message, !status.message.includes(here.message) && `Here: ${here.message}`];
  return (
    <tr>
      <td class="subject">
        <AppLink name={status.name} />
      </td>
      <td>
        <Badge state={state} />
      </td>
      <td>
        <span class="gauge">
          <Bar parts={replicaParts(here.replicas)} />
          <ReadyOf counts={here.replicas} />
        </span>
      </td>
      <td class="wide faint">
        {messages.map(
          (text) =>
            text && (
              <p>
                <Message text={text} />
              </p>
            ),
        )}
      </td>
      <td>
        <Ago time={status.updateTime} />
      </td>
    </tr>
  );
}

function Choices(): JSX.Element {
  return (
    <>
      <Toggle name="state" value="trouble">
        In trouble
      </Toggle>
      {WORST_FIRST.map((state) => (
        <Toggle key={state} name="state" value={tone(state)}>
          {word(state)}
        </Toggle>
      ))}
      <span class="divider" />
      <Toggle name="only" value="unplaced">
        Unplaced
      </Toggle>
      <Toggle name="only" value="approval">
        Awaiting approval
      </Toggle>
    </>
  );
}
