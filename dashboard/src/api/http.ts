// Typed calls to the public API, and their errors. These calls carry no token: client.ts adds it.

import createClient, { type Client } from "openapi-fetch";

import type { components, paths } from "./schema";

export type Schema = components["schemas"];

/** Skerry, or a proxy in front of it, answered with an error. */
export class Refusal extends Error {
  constructor(
    readonly code: number,
    message: string,
    /** Such as "TOKEN_EXPIRED". */
    readonly reason?: string,
  ) {
    super(message);
  }
}

/** Where the dashboard is served, with no query and no fragment. */
export const HOME = new URL(".", location.href).href;

export async function refusalOf(response: Response): Promise<Refusal> {
  const body = (await response.json().catch(() => null)) as Partial<Schema["Failure"]> | null;
  const message = body?.error?.message ?? `the server answered ${response.status}`;
  return new Refusal(response.status, message, body?.error?.details?.[0]?.reason);
}

export const newClient = (): Client<paths> => createClient<paths>({ baseUrl: HOME });

export const anonymous = newClient();

anonymous.use({
  async onResponse({ response }) {
    if (!response.ok) throw await refusalOf(response);
  },
});

export async function reply<T>(call: Promise<{ data?: T }>): Promise<T> {
  const { data } = await call;
  if (data === undefined) throw new Error("the reply is empty");
  return data;
}

export const reason = (error: unknown): string => (error instanceof Refusal ? error.message : "Skerry does not answer");

export const codeOf = (error: unknown): number | undefined => (error instanceof Refusal ? error.code : undefined);

/** Yields each line of a streamed reply, and throws if the stream ends with an error. */
export async function* messages<T extends object>(body: ReadableStream<BufferSource> | null): AsyncGenerator<T> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const chunk = await reader?.read();
    if (!chunk || chunk.done) return;
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const message = JSON.parse(line) as T | Schema["Failure"];
      if ("error" in message) throw new Refusal(message.error.code, message.error.message);
      yield message;
    }
  }
}
