// The token. It is kept for this site, so that a shared link opens in a new tab, and a wall survives a restart.

import { Cell } from "./cell";

export interface Session {
  token: string | null;
  /** Why the last token was dropped. */
  refusal?: string;
}

const KEY = "skerry.token";

export const session = new Cell<Session>({ token: localStorage.getItem(KEY) });

addEventListener("storage", ({ key, newValue }) => {
  if (key === KEY) session.set({ token: newValue });
});

export function signIn(typed: string): void {
  const token = typed.trim().replace(/^bearer\s+/i, "");
  if (/^[!-~]+$/.test(token)) {
    localStorage.setItem(KEY, token);
    session.set({ token });
  } else {
    signOut("a token has no spaces, and only ASCII characters");
  }
}

export function signOut(refusal?: string): void {
  localStorage.removeItem(KEY);
  session.set({ token: null, refusal });
}
