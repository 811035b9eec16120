import { parseRedisUrl } from "../../lib/config/redis-url.ts";
import { readCertificates } from "../../lib/config/tls.ts";
import { LakegateError } from "../../lib/errors.ts";
import { clusterIdOf } from "../../lib/tasks/queue/cluster-id.ts";
import { RedisLink } from "../../lib/tasks/queue/redis.ts";
import { addGauge } from "../../lib/telemetry/gauges.ts";
import type { CommonOptions, Ground, Telemetry } from "./foundation.ts";
import type { Teardown } from "./teardown.ts";

export async function openRedis(
  { redis = "", redisCa, env = process.env }: CommonOptions,
  { storage, warehouse, environment, logger, metrics }: Ground & Telemetry,
  teardown: Teardown,
): Promise<{ link: RedisLink; clusterId: string }> {
  const address = parseRedisUrl(redis);
  if (redisCa && !address.usesTls) throw new LakegateError("BAD_REQUEST", "--redis-ca needs a rediss URL");
  const settings = {
    ...address,
    password: address.password ?? (env.LAKEGATE_REDIS_PASSWORD || undefined),
    sentinelUsername: env.LAKEGATE_REDIS_SENTINEL_USERNAME || undefined,
    sentinelPassword: env.LAKEGATE_REDIS_SENTINEL_PASSWORD || undefined,
    ca: redisCa ? await readCertificates(redisCa, "--redis-ca") : undefined,
  };
  const clusterId = await clusterIdOf(storage, warehouse, { logger, environment });
  const link = teardown.add(await RedisLink.open(settings, clusterId, { logger, environment }));
  addGauge(metrics.registry, "redis_up", "1 while Redis is connected", () => (link.isUp ? 1 : 0));
  return { link, clusterId };
}
