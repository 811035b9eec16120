import { tmpdir } from "node:os";
import { Database } from "../../lib/duckdb/database.ts";
import { type Environment, systemEnvironment } from "../../lib/environment.ts";
import { removeAbandonedScratch } from "../../lib/scratch.ts";
import type { Loans } from "../../lib/storage/loans.ts";
import { joinLocation } from "../../lib/storage/location.ts";
import { absoluteLocation, openStorage } from "../../lib/storage/open.ts";
import type { Storage } from "../../lib/storage/storage.ts";
import { addProcessMetrics } from "../../lib/telemetry/gauges.ts";
import { createLogger, type Logger, type LogLevel } from "../../lib/telemetry/logger.ts";
import { Metrics } from "../../lib/telemetry/metrics.ts";
import { NO_TRACING, type Tracing } from "../../lib/telemetry/tracing.ts";
import type { Teardown } from "./teardown.ts";

const MEBIBYTE = 2 ** 20;

/** The options of both kinds of process. Each is a flag of the same name. */
export interface CommonOptions {
  readonly warehouse: string;
  readonly allowLocation?: readonly string[];
  readonly redis?: string;
  readonly redisCa?: string;
  readonly otlpEndpoint?: string;
  readonly logLevel?: LogLevel;
  readonly cacheMb?: number;
  /** What DuckDB may hold before it spills to the scratch folder. */
  readonly memoryLimitMb?: number;
  readonly scratch?: string;
  /** Holds the stores' variables and the Redis passwords. Default: the process's. */
  readonly env?: Readonly<Record<string, string | undefined>>;
}

export interface Telemetry {
  readonly environment: Environment;
  readonly logger: Logger;
  readonly metrics: Metrics;
  readonly tracing: Tracing;
}

export interface Ground {
  readonly storage: Storage;
  readonly loans: Loans;
  readonly database: Database;
  /** Canonical, like the allowed locations. */
  readonly warehouse: string;
  readonly allowedLocations: readonly string[];
  readonly stagingFolder: string;
  /** Empties the cache, and removes the scratch files of processes that have died. */
  clearLocalFiles(): Promise<void>;
}

export async function startTelemetry(
  { otlpEndpoint, logLevel = "warn" }: CommonOptions,
  serviceName: string,
  teardown: Teardown,
  environment: Environment = systemEnvironment,
): Promise<Telemetry> {
  const tracing = otlpEndpoint
    ? (await import("../../lib/telemetry/open-telemetry.ts")).startTracing(otlpEndpoint, serviceName)
    : NO_TRACING;
  teardown.add(tracing);
  const metrics = new Metrics();
  addProcessMetrics(metrics.registry);
  return { environment, logger: createLogger(logLevel, tracing), metrics, tracing };
}

/** Opens storage, and a DuckDB that reaches only the folders in which tables and their copies lie. */
export async function openGround(
  options: CommonOptions,
  environment: Environment,
  teardown: Teardown,
): Promise<Ground> {
  const { allowLocation: locations = [], cacheMb, memoryLimitMb, env = process.env } = options;
  const scratch = options.scratch || undefined;
  const cacheBytes = cacheMb && cacheMb * MEBIBYTE;
  const { storage, loans, localFolders, clearCache } = teardown.add(
    await openStorage({
      locations,
      warehouse: options.warehouse,
      scratchFolder: scratch,
      cacheBytes,
      env,
      environment,
    }),
  );
  const canonical = (location: string): Promise<string> => storage.canonical(absoluteLocation(location));
  const warehouse = await canonical(options.warehouse);
  const allowedLocations = await Promise.all(locations.map(canonical));
  const onDisk = [warehouse, ...allowedLocations].filter((location) => location.startsWith("/"));
  const database = teardown.add(
    await Database.open({
      allowedFolders: [...onDisk, ...localFolders],
      memoryLimitBytes: memoryLimitMb && memoryLimitMb * MEBIBYTE,
      scratchParent: scratch,
    }),
  );
  const stagingFolder = joinLocation(warehouse, "_lakegate", "staging");
  const clearLocalFiles = (): Promise<void> =>
    clearCache().then(() => removeAbandonedScratch(scratch ?? tmpdir()));
  await clearLocalFiles();
  return { storage, loans, database, warehouse, allowedLocations, stagingFolder, clearLocalFiles };
}
