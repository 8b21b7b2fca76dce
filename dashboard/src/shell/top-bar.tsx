import type { JSX } from "preact";
import { useContext } from "preact/hooks";

import { link } from "../api/live";
import { Caller } from "../api/roles";
import { useCell } from "../cell";
import { href } from "../place";
import { signOut } from "../session";
import { Search } from "./search";
import { ThemeChoice } from "./theme";

const SECTIONS = { "": "Fleet", applications: "Applications", clusters: "Clusters", capacity: "Capacity" };
const LINK = { live: "Live", connecting: "Connecting", lost: "Not live", forbidden: "No access" };

export function TopBar({ section }: { section: string }): JSX.Element {
  const { state } = useCell(link);
  const caller = useContext(Caller);
  return (
    <header class="top">
      <a class="brand" href={href("")}>
        <img src="icon.svg" alt="" width={26} height={26} />
        Skerry
      </a>
      <nav aria-label="Sections">
        {Object.entries(SECTIONS).map(([path, name]) => (
          <a key={path} href={href(path)} aria-current={path === section && "page"}>
            {name}
          </a>
        ))}
      </nav>
      <Search />
      <span class={`link ${state}`} role="status">
        {LINK[state]}
      </span>
      <ThemeChoice />
      <button title={caller && `Signed in as ${caller.name}`} onClick={() => signOut()}>
        Sign out
      </button>
    </header>
  );
}
