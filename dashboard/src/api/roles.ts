// What the user may do. This decides only what is offered: Skerry checks each call.

import { createContext } from "preact";
import { useContext } from "preact/hooks";

import type { Schema } from "./client";

type Role = "ROLE_VIEWER" | "ROLE_DEBUGGER" | "ROLE_EDITOR" | "ROLE_ADMIN";

const WEAKEST_FIRST: Schema["Role"][] = ["ROLE_VIEWER", "ROLE_DEBUGGER", "ROLE_EDITOR", "ROLE_ADMIN"];

export const Caller = createContext<Schema["Caller"] | undefined>(undefined);

/** With no `namespace`, the role must hold in all. It is undefined until the user's roles are known. */
export function useRole(role: Role, namespace = "*"): boolean | undefined {
  return useContext(Caller)?.grants.some((grant) => {
    if (grant.role === "ROLE_ADMIN") return true;
    const isEnough = WEAKEST_FIRST.indexOf(grant.role) >= WEAKEST_FIRST.indexOf(role);
    return isEnough && (grant.namespace === "*" || grant.namespace === namespace);
  });
}
