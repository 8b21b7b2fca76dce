// The ways to sign in: with a token, or at the OIDC provider by the authorization code flow.

import { keepSession, session, signOut, storedSession } from "../session";
import { anonymous, codeOf, HOME, reason, reply, type Schema } from "./http";

/** What a tab remembers while the user is at the provider. */
interface Attempt {
  state: string;
  codeVerifier: string;
  /** The view to come back to. */
  hash: string;
}

const ATTEMPT = "skerry.attempt";
const DEADLINE_MS = 30_000;
/** An ID token is renewed this long before it expires. */
const MARGIN_MS = 30_000;

/** A session that is open stays open. */
function refuse(refusal: string): void {
  session.set({ ...storedSession(), refusal });
}

export async function signInWithToken(typed: string): Promise<void> {
  const token = typed.trim().replace(/^bearer\s+/i, "");
  if (!/^[!-~]+$/.test(token)) {
    refuse("a token has no spaces, and only ASCII characters");
    return;
  }
  session.set({ ...session.value, refusal: undefined, isSigningIn: true });
  try {
    const headers = { authorization: `Bearer ${token}` };
    await anonymous.GET("/v1/caller", { headers, signal: AbortSignal.timeout(DEADLINE_MS) });
  } catch (error) {
    // A token that cannot be checked now is kept, unless it would replace one that may work.
    if (codeOf(error) === 401 || storedSession().token !== null) {
      refuse(reason(error));
      return;
    }
  }
  keepSession(token);
}

export async function goToProvider(): Promise<void> {
  try {
    const started = await reply(anonymous.POST("/v1/signIn:start", { body: { redirectUri: HOME } }));
    const attempt: Attempt = { state: started.state, codeVerifier: started.codeVerifier, hash: location.hash };
    sessionStorage.setItem(ATTEMPT, JSON.stringify(attempt));
    location.assign(started.authorizationUrl);
  } catch (error) {
    refuse(reason(error));
  }
}

/** Finishes a sign-in, if the provider has just sent the user back. It restores the address before it returns. */
export function returnFromProvider(): void {
  const query = new URLSearchParams(location.search);
  if (!query.has("state")) return;
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT) ?? "null") as Attempt | null;
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", HOME + (attempt?.hash ?? ""));
  if (attempt?.state !== query.get("state")) {
    refuse("this sign-in was not started in this tab");
    return;
  }
  const code = query.get("code");
  if (code === null) {
    refuse(query.get("error_description") ?? query.get("error") ?? "the provider sent no code");
    return;
  }

  session.set({ ...session.value, isSigningIn: true });
  const body = { redirectUri: HOME, code, codeVerifier: attempt.codeVerifier };
  reply(anonymous.POST("/v1/signIn:finish", { body })).then(
    (tokens) => keep(tokens, Date.now()),
    (error: unknown) => refuse(reason(error)),
  );
}

function keep({ idToken, refreshToken, expireTime = "" }: Schema["Session"], since: number): void {
  // A clock that is far ahead would otherwise have every call renew the token.
  const expiry = Math.max(Date.parse(expireTime), Date.now() + MARGIN_MS + 5000);
  keepSession(idToken, refreshToken ? { refreshToken, expiry, since } : undefined);
}

export function renewAtNextCall(): void {
  const { token, renewal } = storedSession();
  if (token !== null && renewal) keepSession(token, { ...renewal, expiry: 0 });
}

async function renewIfDue(): Promise<void> {
  const { token, renewal } = storedSession();
  if (token === null || !renewal) return;
  if (renewal.expiry - Date.now() > MARGIN_MS) {
    keepSession(token, renewal);
    return;
  }
  try {
    const body = { refreshToken: renewal.refreshToken };
    const tokens = await reply(
      anonymous.POST("/v1/signIn:refresh", { body, signal: AbortSignal.timeout(DEADLINE_MS) }),
    );
    // The user may have signed out meanwhile.
    if (storedSession().renewal?.since === renewal.since) keep(tokens, renewal.since);
  } catch (error) {
    if (codeOf(error) === 401) signOut(reason(error));
    else if (renewal.expiry <= Date.now()) throw error;
  }
}

export async function currentToken(): Promise<string | null> {
  const { renewal } = storedSession();
  // One call at a time, in all tabs: a provider may end a session whose refresh token is used twice.
  if (renewal && renewal.expiry - Date.now() <= MARGIN_MS) await navigator.locks.request("skerry.renew", renewIfDue);
  return session.value.token;
}
