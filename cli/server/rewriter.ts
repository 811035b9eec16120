import { fastify } from "fastify";
import { askingCatalogs } from "../../lib/catalog/lent-tasks.ts";
import { openCatalogs } from "../../lib/catalog/open.ts";
import { formatAddress, parseAddress } from "../../lib/config/address.ts";
import { addQueueDepth } from "../../lib/tasks/lanes.ts";
import { CacheSignal } from "../../lib/tasks/queue/cache-signal.ts";
import { confinedStorage } from "../../lib/tasks/queue/confined-storage.ts";
import { QueueWorker } from "../../lib/tasks/queue/queue-worker.ts";
import { sharedBacklog } from "../../lib/tasks/queue/wire.ts";
import { addGauge } from "../../lib/telemetry/gauges.ts";
import { addProbes, listenOn } from "../../lib/telemetry/probes.ts";
import { Rewriter } from "../../services/rewriter/rewriter.ts";
import type { Seams } from "../embedded.ts";
import { type CatalogFlags, catalogSettingsOf } from "./catalogs.ts";
import { defaultConcurrency } from "./defaults.ts";
import { type CommonOptions, openGround, startTelemetry } from "./foundation.ts";
import { openRedis } from "./redis.ts";
import { Teardown } from "./teardown.ts";

export interface RewriterProcessOptions extends CommonOptions, Pick<CatalogFlags, "catalog"> {
  readonly redis: string;
  /** `HOST:PORT` of the probes and metrics. Default: a free port on loopback. */
  readonly http?: string;
  /** Nobody chose `http`, so a free port will do if that one is taken. */
  readonly httpIsDefault?: boolean;
  readonly concurrency?: number;
}

export interface RunningRewriter {
  readonly httpAddress: string;
  /** Lets the tasks in progress finish. */
  close(): Promise<void>;
}

/** A rewriter that takes its tasks from Redis. */
export function startRewriter(options: RewriterProcessOptions, seams: Seams = {}): Promise<RunningRewriter> {
  return Teardown.around(async (teardown) => {
    const http = { ...parseAddress(options.http ?? "127.0.0.1:0"), isDefault: options.httpIsDefault };
    const telemetry = await startTelemetry(options, "lakegate-rewriter", teardown, seams.environment);
    const parts = { ...telemetry, ...(await openGround(options, telemetry.environment, teardown)) };
    const { link } = await openRedis(options, parts, teardown);
    const { metrics, logger, environment, stagingFolder, database } = parts;

    teardown.add(new CacheSignal(link, environment, parts.clearLocalFiles));

    let worker: QueueWorker | undefined;
    const app = teardown.add(fastify({ forceCloseConnections: true }));
    addProbes(app, metrics.registry, () => worker !== undefined && link.isUp && !link.isRefused);
    addQueueDepth(metrics, [sharedBacklog(link)]);
    addGauge(
      metrics.registry,
      "tasks_running",
      "Tasks that this rewriter runs",
      () => worker?.runningCount ?? 0,
    );
    const port = await listenOn(app, http, logger);

    const roots = [parts.warehouse, ...parts.allowedLocations];
    const storage = confinedStorage(seams.storage?.(parts.storage) ?? parts.storage, roots);
    const rewriter = teardown.add(new Rewriter({ storage, environment, stagingFolder, database }));
    const env = options.env ?? process.env;
    const catalogs = teardown.add(
      await openCatalogs(catalogSettingsOf(options, env), { storage, environment, env }, parts),
    );
    const runner = askingCatalogs(seams.tasks?.(rewriter) ?? rewriter, catalogs);
    const concurrency = options.concurrency ?? defaultConcurrency();
    const started = teardown.add(new QueueWorker({ ...telemetry, link, runner, concurrency }));
    await started.announce();
    worker = started;
    return { httpAddress: formatAddress({ ...http, port }), close: () => teardown.run() };
  });
}
