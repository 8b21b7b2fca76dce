// What changed between two revisions, as YAML.

import { structuredPatch } from "diff";
import type { JSX } from "preact";
import { stringify } from "yaml";

import { api, reply, type Schema } from "../../api/client";
import { ONCE, useQuery } from "../../api/query";
import { objectName } from "../../format";
import { Loaded } from "../../parts/panel";
import { UnifiedDiff } from "../../parts/unified-diff";
import type { AppId } from "../../place";

interface Part {
  digest: string;
  yaml: () => string;
  /** For a Secret, by key. */
  valueDigests?: Record<string, string>;
}

const MOST_LINES = 2000;

const decode = (base64: string): unknown =>
  JSON.parse(new TextDecoder().decode(Uint8Array.from(atob(base64), (it) => it.charCodeAt(0))));
const yaml = (value: unknown): string => stringify(value, { lineWidth: 0, version: "1.1", directives: false });

/** A Secret may be given several times, each for some clusters. */
function audience(manifest: string): string {
  const secret = decode(manifest) as { metadata?: { annotations?: Record<string, string> } };
  const clusters = secret.metadata?.annotations?.["skerry.dev/clusters"];
  return clusters === undefined ? "" : ` for ${clusters}`;
}

/** Drops the empty fields that the API fills in. A patch is the user's own text, and stays whole. */
function asWritten(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asWritten);
  if (typeof value !== "object" || value === null) return value;
  const fields: [string, unknown][] = [];
  for (const [name, field] of Object.entries(value)) {
    const isUsers = ["patch", "jsonPatch", "matchLabels"].includes(name);
    if (!['""', "[]", "{}"].includes(JSON.stringify(field))) fields.push([name, isUsers ? field : asWritten(field)]);
  }
  return Object.fromEntries(fields);
}

function parts({ objects, overrides }: Schema["Revision"]): Map<string, Part> {
  const all = new Map<string, Part>();
  for (const { object, manifest, digest, valueDigests } of objects) {
    const place = object?.namespace ? ` in ${object.namespace}` : "";
    const title = objectName(object) + place + (object?.kind === "Secret" ? audience(manifest) : "");
    all.set(title, { digest, valueDigests, yaml: () => yaml(decode(manifest)) });
  }
  if (overrides.length > 0)
    all.set("overrides", { digest: JSON.stringify(overrides), yaml: () => yaml(asWritten(overrides)) });
  return all;
}

/** A key that was added or removed shows in the redacted manifest. */
function changedValues(before?: Part, after?: Part): string[] {
  const former = new Map(Object.entries(before?.valueDigests ?? {}));
  return Object.entries(after?.valueDigests ?? {})
    .filter(([key, digest]) => former.has(key) && former.get(key) !== digest)
    .map(([key]) => ` the value of ${key} changed`);
}

function lines(before = "", after = ""): string[] {
  const patch = structuredPatch("", "", before, after, "", "", { context: 3, timeout: 500 });
  const all = patch?.hunks.flatMap((hunk, i) => (i > 0 ? [" ⋯", ...hunk.lines] : hunk.lines));
  const rest = " too much to show; skerry history --diff has it all";
  return all && all.length <= MOST_LINES ? all : [...(all ?? []).slice(0, MOST_LINES), rest];
}

async function compare(id: AppId, from: string, to: string, signal: AbortSignal): Promise<[string, string[]][]> {
  const route = "/v1/namespaces/{namespace}/applications/{application}/revisions/{revision}";
  const read = async (revision: string): Promise<Map<string, Part>> =>
    parts(await reply(api.GET(route, { params: { path: { ...id, revision } }, signal })));
  const [before, after] = await Promise.all([read(from), read(to)]);
  const titles = [...new Set([...before.keys(), ...after.keys()])].sort();
  const changed = titles.filter((title) => before.get(title)?.digest !== after.get(title)?.digest);
  return changed.map((title) => {
    const old = before.get(title);
    const now = after.get(title);
    return [title, [...lines(old?.yaml(), now?.yaml()), ...changedValues(old, now)]];
  });
}

export function Diff({ id, from, to }: { id: AppId; from: string; to: string }): JSX.Element {
  return (
    <Loaded query={useQuery((signal) => compare(id, from, to, signal), [id, from, to], ONCE)}>
      {(changes) =>
        changes.length === 0 ? (
          <p class="faint">The manifests are the same.</p>
        ) : (
          changes.map(([title, lines]) => <UnifiedDiff key={title} title={title} lines={lines} />)
        )
      }
    </Loaded>
  );
}
