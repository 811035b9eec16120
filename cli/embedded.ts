import { openCatalogs } from "../lib/catalog/open.ts";
import { parseAddress } from "../lib/config/address.ts";
import type { Environment } from "../lib/environment.ts";
import type { Storage } from "../lib/storage/storage.ts";
import { addQueueDepth, inLanesBySide, observed } from "../lib/tasks/lanes.ts";
import type { TaskRunner } from "../lib/tasks/tasks.ts";
import { type RunningCoordinator, startCoordinator } from "../services/coordinator/server.ts";
import { Rewriter } from "../services/rewriter/rewriter.ts";
import { type CatalogFlags, catalogSettingsOf } from "./server/catalogs.ts";
import {
  DEFAULT_MAX_OPEN_TABLES,
  DEFAULT_STREAM_IDLE_SECONDS,
  defaultConcurrency,
} from "./server/defaults.ts";
import { type CommonOptions, openGround, startTelemetry } from "./server/foundation.ts";
import { loadSecurity, type SecurityOptions } from "./server/security.ts";
import { Teardown } from "./server/teardown.ts";

/** The flags of `lakegate serve`. */
export interface EmbeddedOptions extends CommonOptions, SecurityOptions, CatalogFlags {
  /** `HOST:PORT`. Default: a free port on loopback. */
  readonly listen?: string;
  readonly http?: string;
  /** Nobody chose `http`, so a free port will do if that one is taken. */
  readonly httpIsDefault?: boolean;
  readonly advertise?: string;
  readonly maxOpenTables?: number;
  readonly upkeep?: boolean;
  readonly streamIdleSeconds?: number;
}

/** The parts that a program may replace or wrap. */
export interface Seams {
  readonly environment?: Environment;
  readonly storage?: (real: Storage) => Storage;
  readonly tasks?: (real: TaskRunner) => TaskRunner;
}

const ANY_LOOPBACK_PORT = "127.0.0.1:0";

/** A coordinator and a rewriter in this process. With `redis`, that rewriter works only when no other can. */
export function startEmbedded(options: EmbeddedOptions, seams: Seams = {}): Promise<RunningCoordinator> {
  return Teardown.around(async (teardown) => {
    const listen = parseAddress(options.listen ?? ANY_LOOPBACK_PORT);
    const http = { ...parseAddress(options.http ?? ANY_LOOPBACK_PORT), isDefault: options.httpIsDefault };
    const telemetry = await startTelemetry(options, "lakegate-coordinator", teardown, seams.environment);
    const security = await loadSecurity(options, [listen, http], telemetry);
    const ground = await openGround(options, telemetry.environment, teardown);
    const { environment, metrics, logger, tracing } = telemetry;
    const { stagingFolder, database } = ground;
    const storage = seams.storage?.(ground.storage) ?? ground.storage;

    const env = options.env ?? process.env;
    const catalogs = teardown.add(
      await openCatalogs(catalogSettingsOf(options, env), { storage, environment, env }, ground),
    );
    const rewriter = teardown.add(new Rewriter({ storage, environment, stagingFolder, database }));
    const here = inLanesBySide(rewriter, defaultConcurrency());
    // Redis's libraries are slow to load, and a lone coordinator never needs them.
    const cluster = options.redis
      ? await (await import("./server/clustered.ts")).startClustered(
          options,
          { ...ground, ...telemetry },
          here,
          teardown,
        )
      : undefined;
    const backlogs = [here, ...(cluster?.backlogs ?? [])];
    addQueueDepth(metrics, backlogs);
    const real = observed(cluster?.tasks ?? here, metrics, tracing);
    const context = {
      storage,
      environment,
      tasks: seams.tasks?.(real) ?? real,
      metrics,
      logger,
      stagingFolder,
    };

    const coordinator = await startCoordinator(context, {
      ...ground,
      ...security,
      listen,
      http,
      maxOpenTables: options.maxOpenTables ?? DEFAULT_MAX_OPEN_TABLES,
      upkeep: { byDefault: options.upkeep ?? false, backlogs },
      streamIdleSeconds: options.streamIdleSeconds ?? DEFAULT_STREAM_IDLE_SECONDS,
      catalogs,
      cluster: cluster?.options,
      tracing,
      clearLocalFiles: () => ground.clearLocalFiles().then(() => cluster?.caches.send()),
    });
    return { ...teardown.add(coordinator), close: () => teardown.run() };
  });
}
