// Links to an application and to a cluster.

import type { JSX } from "preact";

import { appHref, appOf, clusterHref, clusterOf } from "../place";

export function AppLink({ name }: { name: string }): JSX.Element {
  const id = appOf(name);
  return (
    <a class="name" href={appHref(id)}>
      <span class="faint">{id.namespace}/</span>
      {id.application}
    </a>
  );
}

export function ClusterLink({ name }: { name: string }): JSX.Element {
  return (
    <a class="name" href={clusterHref(name)}>
      {clusterOf(name)}
    </a>
  );
}
