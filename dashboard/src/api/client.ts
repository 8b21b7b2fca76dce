// Calls to the public API, as the user who is signed in.

import { session, signOut } from "../session";
import { newClient, refusalOf } from "./http";
import { currentToken, renewAtNextCall } from "./sign-in";

export { reason, reply, type Schema } from "./http";

export const api = newClient();

api.use({
  async onRequest({ request }) {
    request.headers.set("authorization", `Bearer ${(await currentToken()) ?? ""}`);
  },
  async onResponse({ request, response }) {
    if (response.ok) return;
    const refusal = await refusalOf(response);
    const { token, renewal } = session.value;
    if (refusal.code === 401 && request.headers.get("authorization") === `Bearer ${token ?? ""}`) {
      // This browser's clock may be behind, and so the token was not renewed in time.
      if (refusal.reason === "TOKEN_EXPIRED" && renewal) renewAtNextCall();
      else signOut(refusal.message);
    }
    throw refusal;
  },
});
