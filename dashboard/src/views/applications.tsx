// Applications, worst first, with filters.

import type { JSX } from "preact";

import { useStatuses } from "../api/reads";
import { word } from "../format";
import { Ago } from "../parts/ago";
import { Bar, ReadyOf, replicaParts } from "../parts/bars";
import { Heading } from "../parts/heading";
import { AppLink } from "../parts/links";
import { PAGE_SIZE, Pager, Table, TextFilter, Toggle, useParameter, useSettled } from "../parts/listing";
import { Message } from "../parts/message";
import { Empty, Loaded } from "../parts/panel";
import { Badge, tone, WORST_FIRST } from "../parts/state";

export function Applications(): JSX.Element {
  return (
    <>
      <Heading title="Applications" />
      <section class="panel">
        <ApplicationList />
      </section>
    </>
  );
}

/** With `cluster`, those that run there, and their replicas there. */
export function ApplicationList({ cluster }: { cluster?: string }): JSX.Element {
  const [query, state, only] = [
    useSettled(useParameter("q") ?? ""),
    useParameter("state")?.toLowerCase(),
    useParameter("only"),
  ];
  const pageToken = useParameter("page");
  const statuses = useStatuses({
    query,
    cluster,
    states: WORST_FIRST.filter((it) => tone(it) === state),
    unplaced: only === "unplaced",
    awaitingApproval: only === "approval",
    worstFirst: true,
    pageSize: PAGE_SIZE,
    pageToken,
  });
  const none = cluster ? "Skerry runs nothing here." : "There are no applications yet. Place one with skerry apply.";
  return (
    <>
      <div class="filters">
        <TextFilter name="q" label="Filter by namespace or name" />
        {!cluster && <Choices />}
      </div>
      <Loaded query={statuses}>
        {({ statuses, nextPageToken }) => (
          <>
            {statuses.length === 0 ? (
              <Empty>{query || state || only || pageToken ? "No application matches." : none}</Empty>
            ) : (
              <Table columns={["Application", "State", cluster ? "Replicas here" : "Replicas", "Why", "Changed"]}>
                {statuses.map((status) => {
                  const { state, replicas, message } = status.clusters[0] ?? status;
                  return (
                    <tr key={status.name}>
                      <td>
                        <AppLink name={status.name} />
                      </td>
                      <td>
                        <Badge state={state} />
                      </td>
                      <td>
                        <span class="gauge">
                          <Bar parts={replicaParts(replicas)} />
                          <ReadyOf counts={replicas} />
                        </span>
                      </td>
                      <td class="why" title={message}>
                        <Message text={message} />
                      </td>
                      <td>
                        <Ago time={status.updateTime} />
                      </td>
                    </tr>
                  );
                })}
              </Table>
            )}
            <Pager next={nextPageToken} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Choices(): JSX.Element {
  return (
    <>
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
