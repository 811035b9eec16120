import { formatAddress, type HostAndPort } from "../../lib/config/address.ts";
import type { Database } from "../../lib/duckdb/database.ts";
import { type Listener, listenGrpc } from "./api/grpc-server.ts";
import { listenHttp } from "./api/http-server.ts";
import { publicServices } from "./api/services.ts";
import type { Context } from "./context.ts";
import { Catalog } from "./tables/catalog.ts";
import { createFormats } from "./tables/formats.ts";
import { Locations } from "./tables/locations.ts";

export interface CoordinatorOptions {
  /** Canonical, like the allowed locations. */
  readonly warehouse: string;
  readonly allowedLocations: readonly string[];
  readonly listen: HostAndPort;
  readonly http: HostAndPort;
  readonly maxOpenTables: number;
  /** For metadata that is stored as Parquet. */
  readonly database: Database;
}

export interface RunningCoordinator {
  /** `host:port` of the gRPC API. */
  readonly address: string;
  readonly httpAddress: string;
  /** Lets the calls in progress finish. */
  close(): Promise<void>;
}

export async function startCoordinator(
  context: Context,
  options: CoordinatorOptions,
): Promise<RunningCoordinator> {
  const catalog = new Catalog(context, {
    formats: createFormats(context, options.database),
    locations: new Locations(context.storage, options.warehouse, options.allowedLocations),
    maxOpenTables: options.maxOpenTables,
  });
  let grpc: Listener | undefined;
  let isClosing = false;
  const http = await listenHttp(options.http, context, () => grpc !== undefined && !isClosing);
  try {
    grpc = await listenGrpc(
      formatAddress(options.listen),
      publicServices(catalog, context.logger),
      context.logger,
    );
  } catch (error) {
    await http.close();
    throw error;
  }
  return {
    address: formatAddress({ ...options.listen, port: grpc.port }),
    httpAddress: formatAddress({ ...options.http, port: http.port }),
    async close() {
      isClosing = true;
      await grpc?.close();
      await http.close();
      await catalog.tables.close();
    },
  };
}
