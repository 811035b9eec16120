import type { Command } from "commander";
import { examples } from "../options.ts";
import {
  addFlags,
  countFlag,
  flag,
  list,
  redisCaFlag,
  stopRequested,
  storageFlags,
  telemetryFlags,
} from "../server/flags.ts";
import type { RewriterProcessOptions } from "../server/rewriter.ts";

export function registerRewriter(program: Command): void {
  addFlags(program.command("rewriter"), {
    "Tasks:": [
      flag("--redis <url>", "the Redis of the coordinators").makeOptionMandatory(),
      redisCaFlag(),
      countFlag("--concurrency <count>", "tasks at once from each queue (default: the cores, at least 2)"),
    ],
    "Tables:": [
      ...storageFlags(),
      flag("--catalog <name=url>", "a catalog that vends keys to its tables (repeatable)").argParser(list),
    ],
    "Telemetry:": [
      flag("--http <host:port>", "the address of probes and metrics").default("127.0.0.1:8182"),
      ...telemetryFlags(),
    ],
  })
    .description("do row work for the coordinators of a warehouse")
    .addHelpText("after", examples("rewriter --redis redis://127.0.0.1:6379 --warehouse s3://lake/tables"))
    .action(rewrite);
}

async function rewrite(options: RewriterProcessOptions, command: Command): Promise<void> {
  const { startRewriter } = await import("../server/rewriter.ts");
  const rewriter = await startRewriter({
    ...options,
    httpIsDefault: command.getOptionValueSource("http") === "default",
  });
  const stop = stopRequested();
  console.log(`Lakegate takes tasks for ${options.warehouse} and serves HTTP on ${rewriter.httpAddress}`);
  await stop;
  await rewriter.close();
}
