export type { Status } from "../../lib/gen/google/rpc/status_pb.ts";
export * from "../../lib/gen/lakegate/v1/commit_pb.ts";
export * from "../../lib/gen/lakegate/v1/common_pb.ts";
export * from "../../lib/gen/lakegate/v1/statement_pb.ts";
export * from "../../lib/gen/lakegate/v1/table_pb.ts";
export type { Call, CallOptions, Requests } from "./calls.ts";
export { type Connection, type ConnectOptions, connect, type ServiceClient } from "./connection.ts";
export { errorFromStatus, LakegateRpcError, type StatusCode } from "./error.ts";
