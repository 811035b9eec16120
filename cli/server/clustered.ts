import { isWildcard, parseAddress } from "../../lib/config/address.ts";
import { LakegateError } from "../../lib/errors.ts";
import { type Backlog, inLanes } from "../../lib/tasks/lanes.ts";
import { CacheSignal } from "../../lib/tasks/queue/cache-signal.ts";
import { QueueRunner } from "../../lib/tasks/queue/queue-runner.ts";
import { sharedBacklog } from "../../lib/tasks/queue/wire.ts";
import type { TaskRunner } from "../../lib/tasks/tasks.ts";
import type { ClusterOptions } from "../../services/coordinator/api/cluster/cluster.ts";
import { redisLeases } from "../../services/coordinator/api/cluster/leases.ts";
import type { CommonOptions, Ground, Telemetry } from "./foundation.ts";
import { openRedis } from "./redis.ts";
import type { Teardown } from "./teardown.ts";

/** One coordinator's tasks in each of Redis's queues, which bounds the memory that it takes there. */
const MAX_OFFERED_TASKS = 128;

export interface Clustered {
  readonly options: ClusterOptions;
  readonly tasks: TaskRunner;
  readonly backlogs: readonly Backlog[];
  readonly caches: CacheSignal;
}

/** What `--redis` adds to a coordinator: leases, and rewriters in other processes. */
export async function startClustered(
  options: CommonOptions & { readonly advertise?: string },
  parts: Ground & Telemetry,
  fallback: TaskRunner,
  teardown: Teardown,
): Promise<Clustered> {
  const advertise = options.advertise ? parseAddress(options.advertise) : undefined;
  if (advertise && (isWildcard(advertise.host) || advertise.port === 0)) {
    throw new LakegateError("BAD_REQUEST", "--advertise must be an address that other coordinators can dial");
  }
  const { link, clusterId } = await openRedis(options, parts, teardown);
  const tasks = inLanes(teardown.add(new QueueRunner({ ...parts, link, fallback })), MAX_OFFERED_TASKS);
  return {
    options: { id: clusterId, leases: redisLeases(link), advertise },
    tasks,
    backlogs: [tasks, sharedBacklog(link)],
    caches: teardown.add(new CacheSignal(link, parts.environment, parts.clearLocalFiles)),
  };
}
