// Calls to the public API, typed from its OpenAPI description.

import createClient from "openapi-fetch";

import { session, signOut } from "../session";
import type { components, paths } from "./schema";

export type Schema = components["schemas"];

/** Skerry, or a proxy in front of it, answered with an error. */
export class Refusal extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export const api = createClient<paths>({ baseUrl: new URL(".", location.href).href });

api.use({
  onRequest({ request }) {
    request.headers.set("authorization", `Bearer ${session.value.token ?? ""}`);
  },
  async onResponse({ request, response }) {
    if (response.ok) return;
    const body = (await response.json().catch(() => null)) as Partial<Schema["Failure"]> | null;
    const message = body?.error?.message ?? `the server answered ${response.status}`;
    const isCurrent = request.headers.get("authorization") === `Bearer ${session.value.token ?? ""}`;
    if (response.status === 401 && isCurrent) signOut(message);
    throw new Refusal(response.status, message);
  },
});

export async function reply<T>(call: Promise<{ data?: T }>): Promise<T> {
  const { data } = await call;
  if (data === undefined) throw new Error("the reply is empty");
  return data;
}

export const reason = (error: unknown): string => (error instanceof Refusal ? error.message : "Skerry does not answer");
