import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { Heading } from "../parts/heading";
import { signIn } from "../session";

export function SignIn({ refusal }: { refusal?: string }): JSX.Element {
  const [typed, setTyped] = useState("");
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn(typed);
  };
  return (
    <main class="sign-in">
      <form class="panel" onSubmit={submit}>
        <img src="icon.svg" alt="" width={44} height={44} />
        <Heading title="Sign in" />
        {refusal !== undefined && (
          <p class="notice failed" role="alert">
            Not signed in: {refusal}.
          </p>
        )}
        <label for="token">A Skerry token, or an ID token from your provider</label>
        <input id="token" type="password" required autofocus onInput={(it) => setTyped(it.currentTarget.value)} />
        <button class="primary">Sign in</button>
        <p class="faint">
          An admin gets a link that signs in with <code>skerry dashboard</code>. The token stays in this browser until
          you sign out.
        </p>
      </form>
    </main>
  );
}
