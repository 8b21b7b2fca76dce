// The listings that several views share.

import type { AppId } from "../place";
import { api, reply, type Schema } from "./client";
import { type Query, useQuery } from "./query";
import type { operations } from "./schema";

type Filter<Call extends keyof operations> = operations[Call]["parameters"]["query"];

export function useStatuses(query: Filter<"ListStatuses">): Query<Schema["ListStatusesResponse"]> {
  return useQuery((signal) => reply(api.GET("/v1/statuses", { params: { query }, signal })), query);
}

export function useClusters(query: Filter<"ListClusters">): Query<Schema["ListClustersResponse"]> {
  return useQuery((signal) => reply(api.GET("/v1/clusters", { params: { query }, signal })), query);
}

export function useDecisions(path: AppId, pageSize: number): Query<Schema["ListDecisionsResponse"]> {
  const params = { path, query: { pageSize } };
  const route = "/v1/namespaces/{namespace}/applications/{application}/decisions";
  return useQuery((signal) => reply(api.GET(route, { params, signal })), params);
}
