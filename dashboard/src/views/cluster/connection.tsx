// What `skerry doctor` finds of a cluster's credential, or of its agents. Only an admin may ask.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { ONCE, useQuery } from "../../api/query";
import { useRole } from "../../api/roles";
import { word } from "../../format";
import { Sentence } from "../../parts/message";
import { Disclosure, Loaded, Panel } from "../../parts/panel";
import { Badge, type State } from "../../parts/state";

const STATES: Record<Schema["FindingSeverity"], State> = {
  SEVERITY_UNSPECIFIED: "STATE_UNKNOWN",
  SEVERITY_OK: "STATE_READY",
  SEVERITY_WARNING: "STATE_DEGRADED",
  SEVERITY_PROBLEM: "STATE_FAILED",
};

export function Connection({ cluster }: { cluster: string }): JSX.Element | null {
  if (!useRole("ROLE_ADMIN")) return null;
  return (
    <Panel title="Connection">
      <Disclosure summary="Check its credential or its agents now">
        <Findings cluster={cluster} />
      </Disclosure>
    </Panel>
  );
}

function Findings({ cluster }: { cluster: string }): JSX.Element {
  const params = { path: { cluster } };
  const diagnosis = useQuery(
    (signal) => reply(api.GET("/v1/clusters/{cluster}/diagnosis", { params, signal })),
    params,
    ONCE,
  );
  return (
    <Loaded query={diagnosis}>
      {({ findings }) =>
        findings.map(({ severity, message, advice }) => (
          <p>
            <Badge state={STATES[severity]} text={word(severity)} />{" "}
            <Sentence text={[message, advice].filter(Boolean).join("; ")} />
          </p>
        ))
      }
    </Loaded>
  );
}
