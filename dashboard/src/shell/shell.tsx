// The frame around every view, and which view is shown.

import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { api, reply } from "../api/client";
import { link, useLive } from "../api/live";
import { SLOW, useQuery } from "../api/query";
import { useControls } from "../api/reads";
import { Caller } from "../api/roles";
import { useCell } from "../cell";
import { Heading } from "../parts/heading";
import { Sentence } from "../parts/message";
import { href, nameOf, place } from "../place";
import { session } from "../session";
import { Application } from "../views/application/application";
import { Applications } from "../views/applications";
import { Capacity } from "../views/capacity/capacity";
import { Cluster } from "../views/cluster/cluster";
import { Clusters } from "../views/clusters";
import { Fleet } from "../views/fleet/fleet";
import { useKeys } from "./keys";
import { useScrollRestoration } from "./scroll";
import { SignIn } from "./sign-in";
import { TopBar } from "./top-bar";

export function Shell(): JSX.Element {
  const { token, renewal, refusal, isSigningIn } = useCell(session);
  if (token === null) return <SignIn refusal={refusal} isBusy={isSigningIn} />;
  return <SignedIn key={renewal?.since ?? token} refusal={refusal} />;
}

const isName = (text: string): boolean => /^[a-z0-9][\w.-]*$/i.test(text);

/** The view, and what it needs watched. */
function choose(segments: string[]): [JSX.Element, string] {
  const [section, first, second, ...rest] = segments;
  if (section === undefined) return [<Fleet />, ""];
  if (segments.every(isName) && rest.length === 0) {
    if (section === "applications" && !first) return [<Applications />, ""];
    if (section === "capacity" && !first) return [<Capacity />, ""];
    if (section === "clusters" && !second) return [first ? <Cluster name={first} /> : <Clusters />, ""];
    if (section === "applications" && first && second) {
      const id = { namespace: first, application: second };
      return [<Application id={id} />, nameOf(id)];
    }
  }
  const missing = (
    <Heading title="No such page">
      <a href={href("")}>Go to the fleet</a>
    </Heading>
  );
  return [missing, ""];
}

/** `refusal` says why an attempt to sign in as someone else failed. */
function SignedIn({ refusal }: { refusal?: string }): JSX.Element {
  const { segments, query } = useCell(place);
  const [view, watched] = choose(segments);
  const path = segments.join("/");
  const main = useRef<HTMLElement>(null);
  const caller = useQuery((signal) => reply(api.GET("/v1/caller", { signal })), null, SLOW).data;
  useLive(watched);
  useKeys();
  useScrollRestoration(`${path} ${query.get("page") ?? ""}`);
  useEffect(() => main.current?.focus({ preventScroll: true }), [path]);
  return (
    <Caller.Provider value={caller}>
      <TopBar section={segments[0] ?? ""} />
      <Outage />
      <Freeze />
      {refusal !== undefined && (
        <p class="outage caution" role="alert">
          <b>You are still signed in as before.</b> The new sign-in failed: <Sentence text={refusal} />{" "}
          <button onClick={() => session.set({ ...session.value, refusal: undefined })}>Dismiss</button>
        </p>
      )}
      <main key={path} ref={main} tabIndex={-1}>
        {view}
      </main>
      <footer>
        <span>
          <kbd>/</kbd> search <kbd>f</kbd> fleet <kbd>a</kbd> applications <kbd>c</kbd> clusters <kbd>j</kbd>
          <kbd>k</kbd> next and previous
        </span>
        <span>
          <a href="openapi.json">OpenAPI</a> · <a href="licences.txt">Licences</a>
        </span>
      </footer>
    </Caller.Provider>
  );
}

function Freeze(): JSX.Element | null {
  const controls = useControls().data;
  if (!controls?.frozen) return null;
  return (
    <p class="outage caution frozen" role="status">
      <b>The fleet is frozen:</b>{" "}
      {controls.freezeConfirmed ? "nothing is written to any member." : "not every reconciler has confirmed it yet."}
    </p>
  );
}

function Outage(): JSX.Element | null {
  const now = useCell(link);
  return now.state === "lost" ? (
    <p class="outage" role="alert">
      <b>Not live:</b> <Sentence text={now.why} /> What you see may be out of date. Trying again.
    </p>
  ) : null;
}
