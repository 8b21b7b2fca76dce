// The token. It is kept for this site, so that a shared link opens in a new tab, and a wall survives a restart.

import { Cell } from "./cell";

/** What renews an ID token from the OIDC provider. */
export interface Renewal {
  refreshToken: string;
  /** When the ID token expires, in milliseconds. */
  expiry: number;
  /** When the user signed in. Unlike the token, it stays the same. */
  since: number;
}

export interface Session {
  token: string | null;
  renewal?: Renewal;
  /** Why the last token was dropped or refused. */
  refusal?: string;
  /** A token or a code is being checked. */
  isSigningIn?: boolean;
}

const TOKEN = "skerry.token";
const RENEWAL = "skerry.renewal";
/** It tells the other windows why they were signed out. */
const REFUSAL = "skerry.refusal";

/** As the last window to change it left it. */
export function storedSession(): Session {
  const renewal = JSON.parse(localStorage.getItem(RENEWAL) ?? "null") as Renewal | null;
  return { token: localStorage.getItem(TOKEN), renewal: renewal ?? undefined };
}

export const session = new Cell<Session>(storedSession());

addEventListener("storage", ({ key, newValue }) => {
  if (key !== TOKEN) return;
  const refusal = newValue === null ? localStorage.getItem(REFUSAL) : null;
  session.set({ ...storedSession(), refusal: refusal ?? undefined });
});

export function keepSession(token: string, renewal?: Renewal): void {
  localStorage.setItem(RENEWAL, JSON.stringify(renewal ?? null));
  localStorage.setItem(TOKEN, token);
  session.set({ token, renewal });
}

export function signOut(refusal?: string): void {
  if (refusal === undefined) localStorage.removeItem(REFUSAL);
  else localStorage.setItem(REFUSAL, refusal);
  localStorage.removeItem(RENEWAL);
  localStorage.removeItem(TOKEN);
  session.set({ token: null, refusal });
}
