import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { queryOptions } from "@tanstack/react-query";
import type { Table } from "../../lib/gen/lakegate/v1/table_pb.ts";
import { api } from "./api.ts";

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;
/** How often figures that cost the server little are asked for again. */
export const REFRESH_MS = 5_000;

/** Names the table and its id, so that nothing is shown of, or done to, another that has taken the name. */
export interface Target {
  readonly table: string;
  readonly tableId: string;
}

export function targetOf({ name, tableId }: Table): Target {
  return { table: name, tableId };
}

/** Every key of a table starts with its name, by which they are all refreshed after an action. */
export function keyOf({ table, tableId }: Target, ...rest: unknown[]): unknown[] {
  return ["table", table, tableId, ...rest.map((part) => (typeof part === "bigint" ? String(part) : part))];
}

export function activityOf(target: Target, spanMs: number) {
  return queryOptions({
    queryKey: keyOf(target, "activity", spanMs),
    queryFn: ({ signal }) => api.insight.getActivity({ ...target, span: durationFromMs(spanMs) }, { signal }),
    refetchInterval: REFRESH_MS,
  });
}

export function rightsOn({ table }: Target) {
  return queryOptions({
    queryKey: ["rights", table],
    queryFn: async ({ signal }) => (await api.insight.getCaller({ ofTable: table }, { signal })).rights,
    staleTime: 60_000,
  });
}
