import { onTestFinished } from "vitest";
import type { EmbeddedOptions } from "../../cli/embedded.ts";
import { type RewriterProcessOptions, startRewriter } from "../../cli/server/rewriter.ts";
import { Faults } from "./faults.ts";
import { Lake } from "./lake.ts";
import { temporaryFolder } from "./processes.ts";
import { type RedisOptions, TestRedis } from "./redis.ts";

/** A real Redis and a warehouse, on which coordinators and rewriters run in this process until the test ends. */
export async function testCluster(redisOptions: RedisOptions = {}) {
  const [redis, warehouse] = [await TestRedis.start(redisOptions), await temporaryFolder()];
  onTestFinished(() => redis.stop());
  const common = { warehouse, redis: redis.url, logLevel: "error" } as const;
  return {
    redis,
    warehouse,
    async coordinator(options: Partial<EmbeddedOptions> = {}, faults = new Faults()) {
      const lake = await Lake.start({ ...common, ...options }, faults.seams);
      onTestFinished(() => lake.stop());
      return Object.assign(lake, { faults });
    },
    async rewriter(options: Partial<RewriterProcessOptions> = {}, seams = {}) {
      const faults = new Faults();
      const rewriter = await startRewriter({ ...common, ...options }, { ...faults.seams, ...seams });
      onTestFinished(() => rewriter.close());
      return { ...rewriter, faults };
    },
  };
}
