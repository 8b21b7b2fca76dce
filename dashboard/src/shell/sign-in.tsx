// The page for those who are not signed in.

import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { anonymous, reply } from "../api/http";
import { ONCE, useQuery } from "../api/query";
import { goToProvider, signInWithToken } from "../api/sign-in";
import { Heading } from "../parts/heading";
import { Sentence } from "../parts/message";

export function SignIn({ refusal, isBusy }: { refusal?: string; isBusy?: boolean }): JSX.Element {
  const field = useRef<HTMLInputElement>(null);
  const provider = useQuery((signal) => reply(anonymous.GET("/v1/identityProvider", { signal })), null, ONCE);
  const issuer = provider.data?.issuer;
  useEffect(() => {
    field.current?.focus();
    field.current?.select();
  }, [refusal]);
  const submit = (event: Event): void => {
    event.preventDefault();
    void signInWithToken(field.current?.value ?? "");
  };
  return (
    <main class="sign-in" aria-busy={isBusy}>
      <form class="panel" onSubmit={submit}>
        <img src="icon.svg" alt="" width={44} height={44} />
        <Heading title={isBusy ? "Signing in…" : "Sign in"} />
        {refusal !== undefined && (
          <p class="notice failed" role="alert">
            Not signed in: <Sentence text={refusal} />
          </p>
        )}
        {issuer && (
          <button type="button" class="primary" onClick={() => void goToProvider()}>
            Sign in at {new URL(issuer).host}
          </button>
        )}
        <label for="token">{issuer ? "Or give a token" : "A Skerry token"}</label>
        <input id="token" ref={field} type="password" required />
        <button class={issuer ? undefined : "primary"}>Sign in with the token</button>
        <p class="faint">
          An admin gets a link that signs in with <code>skerry dashboard</code>. The token stays in this browser until
          you sign out.
        </p>
      </form>
    </main>
  );
}
