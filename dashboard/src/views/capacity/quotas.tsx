// Each namespace's use of its quota, fullest first.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { type Query, useQuery } from "../../api/query";
import { count } from "../../format";
import { Fullness } from "../../parts/bars";
import { Table } from "../../parts/listing";
import { Empty, Loaded, Panel, useFew } from "../../parts/panel";
import { namespaceHref } from "../../place";

type Quota = Schema["Quota"];

const DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/** The value of a Kubernetes quantity, such as "500m" or "2Gi". */
function quantity(text: string): number {
  const suffix = /[a-zA-Z]*$/.exec(text)?.[0] ?? "";
  const unit = BINARY.includes(suffix) ? 1024 ** BINARY.indexOf(suffix) : 1000 ** (DECIMAL.indexOf(suffix) - 3);
  return parseFloat(text) * unit;
}

function limits({ hard, used }: Quota): { resource: string; detail: string; share: number }[] {
  return Object.entries(hard).map(([resource, limit]) => {
    const use = used[resource] ?? "0";
    return { resource, detail: `${use} of ${limit}`, share: quantity(limit) > 0 ? quantity(use) / quantity(limit) : 1 };
  });
}

const fullness = (quota: Quota): number => Math.max(0, ...limits(quota).map(({ share }) => share));

function useQuotas(parent: string): Query<Quota[]> {
  return useQuery(async (signal) => {
    const all: Quota[] = [];
    let pageToken = "";
    do {
      const params = { query: { parent, pageSize: 1000, pageToken } };
      const page: Schema["ListQuotasResponse"] = await reply(api.GET("/v1/quotas", { params, signal }));
      all.push(...page.quotas);
      pageToken = page.nextPageToken;
    } while (pageToken);
    return all.sort((a, b) => fullness(b) - fullness(a));
  }, parent);
}

function Meters({ quota }: { quota: Quota }): JSX.Element {
  return (
    <div class="meters">
      {limits(quota).map(({ resource, detail, share }) => (
        <span key={resource} class="meter">
          <span class="name">{resource}</span>
          <span class="detail">{detail}</span>
          <Fullness share={share} />
          <span class="share">{Math.floor(share * 100)}%</span>
        </span>
      ))}
      {quota.unchargedApplications > 0 && (
        <p class="notice">This does not count {count(quota.unchargedApplications, "application")} yet.</p>
      )}
    </div>
  );
}

export function Quotas(): JSX.Element {
  const quotas = useQuotas("");
  const [shown, more] = useFew(quotas.data ?? [], 25);
  return (
    <Panel title="Quotas">
      <Loaded query={quotas}>
        {() =>
          shown.length === 0 ? (
            <Empty>No namespace that you may see has a quota.</Empty>
          ) : (
            <Table columns={["Namespace", "Used in the whole fleet"]}>
              {shown.map((quota) => {
                const [, namespace = ""] = quota.name.split("/");
                return (
                  <tr key={namespace}>
                    <td class="subject">
                      <a class="name" href={namespaceHref(namespace)}>
                        {namespace}
                      </a>
                    </td>
                    <td class="wide">
                      <Meters quota={quota} />
                    </td>
                  </tr>
                );
              })}
            </Table>
          )
        }
      </Loaded>
      {more}
    </Panel>
  );
}

/** Nothing, if the namespace has no quota. */
export function NamespaceQuota({ namespace }: { namespace: string }): JSX.Element | null {
  const quotas = useQuotas(`namespaces/${namespace}`);
  if (!quotas.data?.length) return null;
  return (
    <Panel title={`Quota of ${namespace}`}>
      <Loaded query={quotas}>{(all) => all.map((quota) => <Meters quota={quota} />)}</Loaded>
    </Panel>
  );
}
