import { type Command, InvalidArgumentError, Option } from "commander";
import type { EmbeddedOptions } from "../embedded.ts";
import { examples } from "../options.ts";

function flag(spec: string, description: string): Option {
  const option = new Option(spec, description);
  return option.env(`LAKEGATE_${option.name().toUpperCase().replaceAll("-", "_")}`);
}

function positive(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a positive whole number.");
  return Number(text);
}

/** A flag may be repeated; its variable separates the values with commas. */
function list(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(",").filter(Boolean)];
}

export function registerServe(program: Command): void {
  program
    .command("serve")
    .description("run a coordinator, with a rewriter in the same process")
    .addOption(flag("--warehouse <location>", "where tables and the registry lie").default("./warehouse"))
    .addOption(flag("--listen <host:port>", "the gRPC address").default("127.0.0.1:50051"))
    .addOption(flag("--http <host:port>", "the address of probes and metrics").default("127.0.0.1:8181"))
    .addOption(
      flag("--allow-location <location>", "another place where tables may lie (repeatable)").argParser(list),
    )
    .addOption(
      flag("--max-open-tables <count>", "how many tables stay in memory (default: 1000)").argParser(positive),
    )
    .addOption(
      flag("--memory-limit-mb <size>", "memory for row work, past which it spills (default: 640)").argParser(
        positive,
      ),
    )
    .addOption(flag("--scratch <folder>", "where row work spills (default: the temporary folder)"))
    .addOption(
      flag("--log-level <level>", "what to log")
        .choices(["silent", "error", "warn", "info", "debug"])
        .default("info"),
    )
    .addHelpText("after", examples("serve", "serve --warehouse /data/lake --allow-location /data/legacy"))
    .action(serve);
}

async function serve(options: EmbeddedOptions): Promise<void> {
  // Loaded here, so that the client commands start without DuckDB.
  const { startEmbedded } = await import("../embedded.ts");
  const server = await startEmbedded(options);
  console.log(`Lakegate serves gRPC on ${server.address} and HTTP on ${server.httpAddress}`);
  await new Promise((resolve) => {
    process.once("SIGINT", resolve);
    process.once("SIGTERM", resolve);
  });
  await server.close();
}
