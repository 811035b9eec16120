import type { Catalogs } from "../../lib/catalog/catalogs.ts";
import { groupBy, sumBy } from "../../lib/collections.ts";
import { formatAddress, type HostAndPort } from "../../lib/config/address.ts";
import type { Tls } from "../../lib/config/tls.ts";
import type { Database } from "../../lib/duckdb/database.ts";
import { Locations } from "../../lib/storage/allowed-locations.ts";
import { addGauge, addTableGauge } from "../../lib/telemetry/gauges.ts";
import type { HttpAddress } from "../../lib/telemetry/probes.ts";
import { NO_TRACING, type Tracing } from "../../lib/telemetry/tracing.ts";
import type { Authenticator } from "./api/auth/authenticator.ts";
import { guard } from "./api/auth/guard.ts";
import type { BrowserPolicy } from "./api/browsers.ts";
import { type ClusterOptions, joinCluster } from "./api/cluster/cluster.ts";
import { consoleFiles } from "./api/console.ts";
import { Entrance } from "./api/entrance.ts";
import { type Listener, listenGrpc } from "./api/grpc-server.ts";
import { listenHttp } from "./api/http-server.ts";
import { icebergRest } from "./api/iceberg-rest/plugin.ts";
import { boundedIntake } from "./api/intake.ts";
import { jsonApi } from "./api/json-api.ts";
import { Outbox } from "./api/outbox.ts";
import { RunningCalls } from "./api/running-calls.ts";
import { layered, publicServices } from "./api/services.ts";
import { listingWork } from "./api/work-layer.ts";
import type { Context } from "./engine/context.ts";
import type { Combinable } from "./engine/operation.ts";
import { Waiter } from "./engine/turn.ts";
import { Catalog } from "./operations/catalog.ts";
import { Erasures } from "./operations/erase/erasures.ts";
import { ActivityKeeper } from "./operations/insight/activity-keeper.ts";
import { patrol } from "./operations/patrol.ts";
import { addUpkeepGauges } from "./operations/upkeep/gauges.ts";
import { Upkeep, type UpkeepOptions } from "./operations/upkeep/upkeep.ts";
import { sweepStaging } from "./operations/vacuum/staging.ts";
import type { Epoch } from "./operations/writers/record.ts";
import { writersOf } from "./operations/writers/table-writers.ts";
import { createFormats } from "./tables/formats.ts";
import type { OpenTables } from "./tables/open-tables.ts";

export interface CoordinatorOptions {
  readonly catalogs: Catalogs;
  /** Canonical, like the allowed locations. */
  readonly warehouse: string;
  readonly allowedLocations: readonly string[];
  readonly listen: HostAndPort;
  readonly http: HttpAddress;
  readonly maxOpenTables: number;
  readonly upkeep: Omit<UpkeepOptions, "ifOwner">;
  /** How long a streamed reply may wait for its caller. */
  readonly streamIdleSeconds: number;
  /** For metadata that is stored as Parquet. */
  readonly database: Database;
  readonly tls?: Tls | undefined;
  /** Without one, anyone may do anything. */
  readonly authenticator?: Authenticator | undefined;
  readonly browsers: BrowserPolicy;
  readonly cluster?: ClusterOptions | undefined;
  readonly tracing?: Tracing | undefined;
  /** After an erasure: empties the caches, and removes dead processes' scratch. Gives why not, if it cannot. */
  clearLocalFiles(): Promise<string | undefined>;
}

export interface RunningCoordinator {
  /** `host:port` of the gRPC API. */
  readonly address: string;
  readonly httpAddress: string;
  /** Hands its tables over, and lets the calls in progress finish. */
  close(): Promise<void>;
}

export async function startCoordinator(
  context: Context,
  options: CoordinatorOptions,
): Promise<RunningCoordinator> {
  const { tls, authenticator, cluster, tracing = NO_TRACING } = options;
  const { logger, environment } = context;
  const catalog: Catalog = new Catalog(context, {
    formats: createFormats(context, options.database, options.catalogs),
    outside: options.catalogs,
    locations: new Locations(context.storage, options.warehouse, options.allowedLocations),
    maxOpenTables: options.maxOpenTables,
    extend: (table) => [upkeep.extend(table), new ActivityKeeper(table, catalog.registry, options.warehouse)],
  });
  addTableGauges(context, catalog.tables);
  const entrance = new Entrance({ logger, tracing, tls, authenticator, clusterId: cluster?.id });
  const membership = cluster && joinCluster(context, catalog.tables, { ...cluster, tls, tracing });
  const upkeep = new Upkeep(catalog, { ...options.upkeep, ifOwner: membership?.ifOwner });
  addUpkeepGauges(catalog, upkeep.agenda);
  const calls = new RunningCalls(environment);
  const erasures = new Erasures(catalog, {
    ifOwner: membership?.ifOwner,
    outlastCalls: () => calls.outlast(),
    clearLocalFiles: options.clearLocalFiles,
  });
  const layers = [
    authenticator && guard,
    boundedIntake(),
    membership?.layer,
    calls.layer,
    listingWork(catalog.work),
  ].filter((layer) => layer !== undefined);
  const services = publicServices(catalog, logger, erasures).map((service) =>
    layered(service, layers, entrance),
  );
  const rest = icebergRest({ catalog, context, entrance, layers });
  const json = jsonApi([...services], entrance, environment);
  if (cluster) services.push(rest.peerService);

  const outbox = new Outbox(environment, options.streamIdleSeconds);
  addGauge(
    context.metrics.registry,
    "streams_waiting",
    "Streams with a reply that their caller has yet to read",
    () => outbox.waitingCount,
  );

  const closing = new AbortController();
  let grpc: Listener | undefined;
  const http = await listenHttp(context, {
    address: options.http,
    tls,
    tracing,
    browsers: options.browsers,
    plugins: { "/iceberg": rest.plugin, "": json, "/": consoleFiles },
    isReady: () => grpc !== undefined && !closing.signal.aborted,
  });
  try {
    grpc = await listenGrpc(formatAddress(options.listen), services, { entrance, outbox, tls, environment });
  } catch (error) {
    await http.close();
    throw error;
  }
  const listening = { ...options.listen, port: grpc.port };
  membership?.start(listening);
  const tidying = sweepStaging(context, false, closing.signal).catch((error: unknown) => {
    if (!closing.signal.aborted) context.logger.warn({ err: error }, "could not remove old staging files");
  });
  const patrolling = patrol(catalog, erasures, closing.signal);
  const visiting = upkeep.run(closing.signal);
  return {
    address: formatAddress(listening),
    httpAddress: formatAddress({ ...options.http, port: http.port }),
    async close() {
      closing.abort();
      await membership?.handOver();
      await Promise.all([grpc?.close(), http.close(), tidying, patrolling, visiting]);
      membership?.close();
      await catalog.tables.close();
    },
  };
}

function addTableGauges({ metrics: { registry }, environment }: Context, tables: OpenTables): void {
  addGauge(registry, "tables_open", "Tables in memory", () => tables.all.length);
  addGauge(registry, "commit_queue_depth", "Transactions that wait for a version", () =>
    sumBy(tables.all, ({ sequencer }) => sequencer.queueLength),
  );
  const waiting = (kind: Combinable["kind"]): number =>
    sumBy(
      tables.all,
      ({ sequencer }) =>
        sequencer.reservations.waitingWork.filter((work) => work instanceof Waiter && work.work.kind === kind)
          .length,
    );
  addGauge(registry, "statement_queue_depth", "Statements that wait for a batch", () => waiting("statement"));
  addGauge(registry, "repair_queue_depth", "Transactions that wait to rewrite a file", () =>
    waiting("repair"),
  );
  // Only tables that have writers get a series.
  const ofEpochs = (measure: (epochs: Epoch[]) => number) => () =>
    [...groupBy(tables.all, ({ label }) => label)].flatMap(([label, labelled]) => {
      const records = labelled.flatMap((table) => writersOf(table).knownRecords);
      return records.length > 0
        ? [[label, measure(records.flatMap(({ prepared }) => prepared))] as const]
        : [];
    });
  const ageSeconds = (epochs: Epoch[]): number =>
    epochs.reduce((oldest, { preparedMs }) => Math.max(oldest, (environment.now() - preparedMs) / 1000), 0);
  addTableGauge(
    registry,
    "prepared_epochs",
    "Epochs that wait for a commit or an abort",
    ofEpochs(({ length }) => length),
  );
  addTableGauge(
    registry,
    "prepared_epoch_age_seconds",
    "How long the oldest prepared epoch has waited",
    ofEpochs(ageSeconds),
  );
}
