import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { QueryCache, QueryClient } from "@tanstack/react-query";
import { ErrorInfoSchema } from "../../lib/gen/google/rpc/error_details_pb.ts";
import { CommitService } from "../../lib/gen/lakegate/v1/commit_pb.ts";
import { InsightService } from "../../lib/gen/lakegate/v1/insight_pb.ts";
import { MaintenanceService } from "../../lib/gen/lakegate/v1/maintenance_pb.ts";
import { TableService } from "../../lib/gen/lakegate/v1/table_pb.ts";
import { WriterService } from "../../lib/gen/lakegate/v1/writer_pb.ts";

const TOKEN_KEY = "lakegate.token";
/** A reply's date is in whole seconds, so a smaller difference between the clocks is noise. */
const MIN_SKEW_MS = 3_000;

export const CALLER_KEY = ["caller"];

let skewMs = 0;

/** By the server's clock, so that an age is right on a machine whose own is not. */
export function serverNow(): number {
  return Date.now() + skewMs;
}

export function hasToken(): boolean {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** It lasts as long as the tab, and is in no link and no cookie. Nothing that the last caller saw stays. */
export function setToken(token: string | undefined): void {
  if (token === undefined) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
  queries.removeQueries({ predicate: ({ queryKey }) => queryKey[0] !== CALLER_KEY[0] });
  void queries.resetQueries({ queryKey: CALLER_KEY });
}

const signed: Interceptor = (next) => async (request) => {
  const token = sessionStorage.getItem(TOKEN_KEY);
  if (token !== null) request.header.set("authorization", `Bearer ${token}`);
  const reply = await next(request);
  const differenceMs = Date.parse(reply.header.get("date") ?? "") - Date.now();
  skewMs = Math.abs(differenceMs) > MIN_SKEW_MS ? differenceMs : 0;
  return reply;
};

// Relative to the page, so that a proxy may serve both under any path.
const transport = createConnectTransport({
  baseUrl: new URL(".", location.href).href,
  interceptors: [signed],
});

export const api = {
  tables: createClient(TableService, transport),
  commits: createClient(CommitService, transport),
  writers: createClient(WriterService, transport),
  maintenance: createClient(MaintenanceService, transport),
  insight: createClient(InsightService, transport),
};

export interface Failure {
  readonly code: Code;
  /** Unset if the answer is not Lakegate's own. */
  readonly reason: string | undefined;
  readonly detail: string;
}

export function failureOf(thrown: unknown): Failure {
  const error = ConnectError.from(thrown);
  const reason = error.findDetails(ErrorInfoSchema)[0]?.reason;
  return { code: error.code, reason, detail: error.rawMessage.replace(`${reason}: `, "") };
}

export const queries = new QueryClient({
  defaultOptions: {
    // A server on this machine answers even when the browser thinks that it is offline.
    queries: { retry: false, staleTime: 2_000, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
  queryCache: new QueryCache({
    onError(error, { queryKey }) {
      const hasLapsed = failureOf(error).code === Code.Unauthenticated && queryKey[0] !== CALLER_KEY[0];
      if (hasLapsed) void queries.invalidateQueries({ queryKey: CALLER_KEY });
    },
  }),
});
