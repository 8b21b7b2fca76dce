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

export function useControls(): Query<Schema["Controls"]> {
  return useQuery((signal) => reply(api.GET("/v1/controls", { signal })), null);
}

/** The newest, of which there are fewer only if that is all. A page of large ones is short. */
export function useDecisions(path: AppId, count: number): Query<Schema["Decision"][]> {
  const route = "/v1/namespaces/{namespace}/applications/{application}/decisions";
  return useQuery(
    async (signal) => {
      const all: Schema["Decision"][] = [];
      let pageToken = "";
      do {
        const params = { path, query: { pageSize: count - all.length, pageToken } };
        const page: Schema["ListDecisionsResponse"] = await reply(api.GET(route, { params, signal }));
        all.push(...page.decisions);
        pageToken = page.nextPageToken;
      } while (pageToken && all.length < count);
      return all;
    },
    [path, count],
  );
}

/** The newest. */
export function useRevisions(path: AppId, pageSize: number): Query<Schema["ListRevisionsResponse"]> {
  const route = "/v1/namespaces/{namespace}/applications/{application}/revisions";
  const params = { path, query: { pageSize } };
  return useQuery((signal) => reply(api.GET(route, { params, signal })), params);
}

export function useFleetSummary(): Query<Schema["FleetSummary"]> {
  return useQuery((signal) => reply(api.GET("/v1/fleet", { signal })), null);
}
