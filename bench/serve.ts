import { setTimeout } from "node:timers/promises";
import { startEmbedded } from "../cli/embedded.ts";
import type { Storage } from "../lib/storage/storage.ts";
import type { ServerOptions, Usage } from "./server.ts";

// The server under test, as a process of its own. It tells its parent what it has used.

const { delayMs, heapMb: _, ...options }: ServerOptions = JSON.parse(process.argv[2] ?? "");

/** `canonical` is left alone: an object store has no links, so it is no call there. */
function delayed(real: Storage): Storage {
  return new Proxy(real, {
    get(target, name) {
      const method = Reflect.get(target, name).bind(target);
      return name === "canonical"
        ? method
        : (...args: unknown[]) => setTimeout(delayMs).then(() => method(...args));
    },
  });
}

const server = await startEmbedded(options, delayMs ? { storage: delayed } : {});
process.on("message", () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  process.send?.({ cpuMs: (userCPUTime + systemCPUTime) / 1000, peakMb: maxRSS / 1024 } satisfies Usage);
});
process.once("disconnect", () => void server.close());
process.send?.({ address: server.address, httpAddress: server.httpAddress });
