import type { DescService } from "@bufbuild/protobuf";
import { type ChannelCredentials, type ChannelOptions, Client } from "@grpc/grpc-js";
import { CatalogService } from "../../lib/gen/lakegate/v1/catalog_pb.ts";
import { CommitService } from "../../lib/gen/lakegate/v1/commit_pb.ts";
import { InsightService } from "../../lib/gen/lakegate/v1/insight_pb.ts";
import { MaintenanceService } from "../../lib/gen/lakegate/v1/maintenance_pb.ts";
import { NamespaceService } from "../../lib/gen/lakegate/v1/namespace_pb.ts";
import { RedirectService } from "../../lib/gen/lakegate/v1/redirect_pb.ts";
import { StatementService } from "../../lib/gen/lakegate/v1/statement_pb.ts";
import { TableService } from "../../lib/gen/lakegate/v1/table_pb.ts";
import { TransactionService } from "../../lib/gen/lakegate/v1/transaction_pb.ts";
import { WriterService } from "../../lib/gen/lakegate/v1/writer_pb.ts";
import { bindMethod, type Call } from "./calls.ts";
import { channelCredentials, type TlsOptions, type Token } from "./credentials.ts";

const SERVICES = {
  tables: TableService,
  namespaces: NamespaceService,
  catalogs: CatalogService,
  commits: CommitService,
  statements: StatementService,
  transactions: TransactionService,
  writers: WriterService,
  maintenance: MaintenanceService,
  insight: InsightService,
  redirects: RedirectService,
} as const;

const DEFAULT_CHANNEL_OPTIONS: ChannelOptions = {
  // The server bounds messages in both directions, and its refusal names the limit.
  "grpc.max_receive_message_length": -1,
  "grpc.max_send_message_length": -1,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 2000,
  // A connection that a load balancer has dropped without a word would leave its calls waiting for ever.
  "grpc.keepalive_time_ms": 10_000,
  "grpc.keepalive_timeout_ms": 20_000,
  // Each connection has a socket of its own, so a new one never inherits another's failure.
  "grpc.use_local_subchannel_pool": 1,
};

export interface ConnectOptions {
  /** Sent with every call as `authorization: Bearer ...`. Without `tls` it travels in the clear. */
  readonly token?: Token | undefined;
  /** `true` trusts the public authorities. Default: no TLS. */
  readonly tls?: TlsOptions | boolean | undefined;
  /** Takes the place of `tls`. */
  readonly credentials?: ChannelCredentials;
  readonly channelOptions?: ChannelOptions;
}

export type ServiceClient<Service extends DescService> = {
  readonly [Name in keyof Service["method"]]: Call<Service["method"][Name]>;
};

export type Connection = {
  readonly [Name in keyof typeof SERVICES]: ServiceClient<(typeof SERVICES)[Name]>;
} & {
  /** Calls that have started still finish. */
  close(): void;
};

/** A client for the server at `HOST:PORT`. It connects on the first call, and again after a break. */
export function connect(address: string, options: ConnectOptions = {}): Connection {
  const client = new Client(address, options.credentials ?? channelCredentials(options.tls), {
    ...DEFAULT_CHANNEL_OPTIONS,
    ...options.channelOptions,
  });
  const services = Object.entries(SERVICES).map(([name, service]) => [
    name,
    Object.fromEntries(
      service.methods.map((method) => [method.localName, bindMethod(client, method, options.token)]),
    ),
  ]);
  return { ...Object.fromEntries(services), close: () => client.close() };
}
