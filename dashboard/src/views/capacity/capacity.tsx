// How much each team may use, and whether a failover would fit.

import type { JSX } from "preact";

import { Heading } from "../../parts/heading";
import { Headroom } from "./headroom";
import { Quotas } from "./quotas";

export function Capacity(): JSX.Element {
  return (
    <>
      <Heading title="Capacity" />
      <Headroom />
      <Quotas />
    </>
  );
}
