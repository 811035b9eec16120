export type { Status } from "../../lib/gen/google/rpc/status_pb.ts";
export * from "../../lib/gen/lakegate/v1/alter_pb.ts";
export * from "../../lib/gen/lakegate/v1/catalog_pb.ts";
export * from "../../lib/gen/lakegate/v1/changes_pb.ts";
export * from "../../lib/gen/lakegate/v1/commit_pb.ts";
export * from "../../lib/gen/lakegate/v1/common_pb.ts";
export * from "../../lib/gen/lakegate/v1/insight_pb.ts";
export * from "../../lib/gen/lakegate/v1/layout_pb.ts";
export * from "../../lib/gen/lakegate/v1/maintenance_pb.ts";
export * from "../../lib/gen/lakegate/v1/namespace_pb.ts";
export * from "../../lib/gen/lakegate/v1/redirect_pb.ts";
export * from "../../lib/gen/lakegate/v1/statement_pb.ts";
export * from "../../lib/gen/lakegate/v1/table_pb.ts";
export * from "../../lib/gen/lakegate/v1/transaction_pb.ts";
export * from "../../lib/gen/lakegate/v1/writer_pb.ts";
export type { Call, CallOptions, Requests } from "./calls.ts";
export { type Connection, type ConnectOptions, connect, type ServiceClient } from "./connection.ts";
export type { TlsOptions, Token } from "./credentials.ts";
export {
  ConflictError,
  errorFromStatus,
  FencedError,
  LakegateRpcError,
  OutcomeUnknownError,
  type StatusCode,
} from "./error.ts";
export type { FileChange } from "./fragments.ts";
export { type CreateOptions, Lakegate, type LakegateOptions, type TableStatement } from "./lakegate.ts";
export type { RowsInput, TableRows } from "./payload.ts";
export type { Clock } from "./resend.ts";
export type { Row } from "./row-objects.ts";
export type { Clause, ReadOptions, Statement, StatementResult, WriteOptions } from "./statements.ts";
export type { EraseOptions, RevertOptions, TableClient } from "./table.ts";
export type { Transaction, TransactionOptions, TransactionResult } from "./transaction.ts";
export type { DebeziumSettings, Epoch, Writer, WriterOptions } from "./writer.ts";
