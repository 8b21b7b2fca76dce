// The frame around every view, and which view is shown.

import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { link, useLive } from "../api/live";
import { useControls } from "../api/reads";
import { useCell } from "../cell";
import { Heading } from "../parts/heading";
import { href, nameOf, place } from "../place";
import { session } from "../session";
import { Application } from "../views/application/application";
import { Applications } from "../views/applications";
import { Cluster } from "../views/cluster/cluster";
import { Clusters } from "../views/clusters";
import { Fleet } from "../views/fleet/fleet";
import { useKeys } from "./keys";
import { SignIn } from "./sign-in";
import { TopBar } from "./top-bar";

export function Shell(): JSX.Element {
  const { token, refusal } = useCell(session);
  return token === null ? <SignIn refusal={refusal} /> : <SignedIn key={token} />;
}

const isName = (text: string): boolean => /^[a-z0-9][\w.-]*$/i.test(text);

/** The view, and what it needs watched. */
function choose(segments: string[]): [JSX.Element, string] {
  const [section, first, second, ...rest] = segments;
  if (section === undefined) return [<Fleet />, ""];
  if (segments.every(isName) && rest.length === 0) {
    if (section === "applications" && !first) return [<Applications />, ""];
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

function SignedIn(): JSX.Element {
  const { segments } = useCell(place);
  const [view, watched] = choose(segments);
  const [path, main] = [segments.join("/"), useRef<HTMLElement>(null)];
  useLive(watched);
  useKeys();
  useEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);
  return (
    <>
      <TopBar section={segments[0] ?? ""} />
      <Outage />
      <Freeze />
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
    </>
  );
}

function Freeze(): JSX.Element | null {
  return useControls().data?.frozen ? (
    <p class="outage frozen" role="status">
      <b>The fleet is frozen:</b> nothing is written to any member.
    </p>
  ) : null;
}

function Outage(): JSX.Element | null {
  const now = useCell(link);
  return now.state === "lost" ? (
    <p class="outage" role="alert">
      <b>Not live:</b> {now.why}. What you see may be out of date. Trying again.
    </p>
  ) : null;
}
