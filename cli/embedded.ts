import { mkdir } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { parseAddress } from "../lib/config/address.ts";
import { Database } from "../lib/duckdb/database.ts";
import { type Environment, systemEnvironment } from "../lib/environment.ts";
import { unsupported } from "../lib/errors.ts";
import { LocalStorage } from "../lib/storage/local.ts";
import { isAbsolute, joinLocation, normalizeLocation } from "../lib/storage/location.ts";
import type { Storage } from "../lib/storage/storage.ts";
import { inLanes } from "../lib/tasks/lanes.ts";
import type { TaskRunner } from "../lib/tasks/tasks.ts";
import { createLogger, type LogLevel } from "../lib/telemetry/logger.ts";
import { Metrics } from "../lib/telemetry/metrics.ts";
import { type RunningCoordinator, startCoordinator } from "../services/coordinator/server.ts";
import { Rewriter } from "../services/rewriter/rewriter.ts";

export interface EmbeddedOptions {
  readonly warehouse: string;
  readonly allowLocation?: readonly string[];
  /** `HOST:PORT`. Default: a free port on loopback. */
  readonly listen?: string;
  readonly http?: string;
  readonly logLevel?: LogLevel;
  readonly maxOpenTables?: number;
  /** What DuckDB may hold before it spills to the scratch folder. */
  readonly memoryLimitMb?: number;
  readonly scratch?: string;
}

/** The parts that a program may replace or wrap. */
export interface Seams {
  readonly environment?: Environment;
  readonly storage?: (real: Storage) => Storage;
  readonly tasks?: (real: TaskRunner) => TaskRunner;
}

const ANY_LOOPBACK_PORT = "127.0.0.1:0";
export const DEFAULT_MAX_OPEN_TABLES = 1_000;

/** A coordinator and a rewriter in this process. */
export async function startEmbedded(
  options: EmbeddedOptions,
  seams: Seams = {},
): Promise<RunningCoordinator> {
  const listen = parseAddress(options.listen ?? ANY_LOOPBACK_PORT);
  const http = parseAddress(options.http ?? ANY_LOOPBACK_PORT);
  const { environment = systemEnvironment } = seams;
  const local = new LocalStorage();
  const storage = seams.storage?.(local) ?? local;
  const canonical = (location: string): Promise<string> => {
    const normal = normalizeLocation(isAbsolute(location) ? location : resolve(location));
    if (!normal.startsWith("/")) throw unsupported(normal.split(":")[0] ?? "", "storage is not supported");
    return local.canonical(normal);
  };
  const warehouse = await canonical(options.warehouse);
  const allowedLocations = await Promise.all((options.allowLocation ?? []).map(canonical));
  await mkdir(warehouse, { recursive: true });

  const database = await Database.open({
    allowedFolders: [warehouse, ...allowedLocations],
    memoryLimitBytes: options.memoryLimitMb && options.memoryLimitMb * 2 ** 20,
    scratchParent: options.scratch,
  });
  const stagingFolder = joinLocation(warehouse, "_lakegate", "staging");
  const rewriter = new Rewriter({ storage, environment, stagingFolder, database });
  const metrics = new Metrics();
  const lanes = inLanes(rewriter, Math.max(2, availableParallelism()), metrics);
  const tasks = seams.tasks?.(lanes) ?? lanes;
  const context = {
    storage,
    environment,
    tasks,
    metrics,
    logger: createLogger(options.logLevel ?? "warn"),
    stagingFolder,
  };
  const closeRewriter = async (): Promise<void> => {
    await database.close();
    await rewriter.close();
  };
  try {
    const maxOpenTables = options.maxOpenTables ?? DEFAULT_MAX_OPEN_TABLES;
    const coordinator = await startCoordinator(context, {
      warehouse,
      allowedLocations,
      listen,
      http,
      maxOpenTables,
      database,
    });
    return { ...coordinator, close: () => coordinator.close().finally(closeRewriter) };
  } catch (error) {
    await closeRewriter();
    throw error;
  }
}
