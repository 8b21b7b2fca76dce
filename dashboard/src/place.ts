// Where the reader is. All of it is in the URL's fragment, so that any view can be shared.

import { returnFromProvider, signInWithToken } from "./api/sign-in";
import { Cell } from "./cell";

export interface Place {
  segments: string[];
  query: URLSearchParams;
}

export interface AppId {
  namespace: string;
  application: string;
}

type Query = Record<string, string | undefined>;

export function href(path: string, query: Query = {}): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, value);
  return search.size > 0 ? `#/${path}?${search.toString()}` : `#/${path}`;
}

function read(): Place {
  const [, path = "", search] = /^#?\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  const query = new URLSearchParams(search);
  const token = query.get("token");
  if (token !== null) {
    // Out of the address bar, before anyone copies it.
    query.delete("token");
    history.replaceState(null, "", href(path, Object.fromEntries(query)));
    void signInWithToken(token);
  }
  return { segments: path.split("/").filter(Boolean), query };
}

returnFromProvider();

export const place = new Cell(read());

addEventListener("hashchange", () => place.set(read()));

/** This view with other parameters, from its first page. */
export function here(changes: Query): string {
  const { segments, query } = place.value;
  return href(segments.join("/"), { ...Object.fromEntries(query), page: undefined, ...changes });
}

/** Changes parameters without adding to the browser's history. */
export function refine(changes: Query): void {
  history.replaceState(history.state, "", here(changes));
  place.set(read());
}

/** From the name of an application, or of anything under one. */
export function appOf(name: string): AppId {
  const [, namespace = "", , application = ""] = name.split("/");
  return { namespace, application };
}

export const nameOf = (id: AppId): string => `namespaces/${id.namespace}/applications/${id.application}`;
export const appHref = (id: AppId): string => href(`applications/${id.namespace}/${id.application}`);
export const namespaceHref = (namespace: string): string => href("applications", { namespace });
export const clusterOf = (name: string): string => name.replace(/^clusters\//, "");
export const clusterHref = (name: string): string => href(`clusters/${clusterOf(name)}`);
