import type { JSX } from "preact";

import { api, reply } from "../api/client";
import { link } from "../api/live";
import { ONCE, useQuery } from "../api/query";
import { useCell } from "../cell";
import { href } from "../place";
import { signOut } from "../session";
import { Search } from "./search";
import { ThemeChoice } from "./theme";

const SECTIONS = { "": "Fleet", applications: "Applications", clusters: "Clusters" };
const LINK = { live: "Live", connecting: "Connecting", lost: "Not live" };

export function TopBar({ section }: { section: string }): JSX.Element {
  const { state } = useCell(link);
  const caller = useQuery((signal) => reply(api.GET("/v1/caller", { signal })), null, ONCE);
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
      <button title={caller.data && `Signed in as ${caller.data.name}`} onClick={() => signOut()}>
        Sign out
      </button>
    </header>
  );
}
