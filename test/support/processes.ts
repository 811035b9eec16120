import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { type CliOptions, spawnCli } from "./cli.ts";
import { whenReady } from "./servers.ts";

/** Waits until `check` passes, and gives what it gave. */
export function eventually<Result>(check: () => Result | Promise<Result>): Promise<Result> {
  return vi.waitFor(check, { timeout: 180_000, interval: 25 });
}

/** It is removed when the test ends. */
export async function temporaryFolder(): Promise<string> {
  const folder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-test-")));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

/** The sum of the series that start with `series`, as `name` or `name{label="value"}`. */
export async function metricAt({ httpAddress }: { httpAddress: string }, series: string): Promise<number> {
  const lines = (await (await fetch(`http://${httpAddress}/metrics`)).text()).split("\n");
  const found = lines.filter((line) => line.startsWith(`${series} `) || line.startsWith(`${series}{`));
  if (found.length === 0) throw new Error(`there is no ${series}`);
  return found.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

export type LakegateProcess = Awaited<ReturnType<typeof startProcess>>;

/** Runs the built `lakegate serve` or `lakegate rewriter` until the test ends, on free ports unless told. */
export async function startProcess(args: readonly string[], options: CliOptions = {}) {
  const scratch = await temporaryFolder();
  const defaults = {
    LAKEGATE_LISTEN: "127.0.0.1:0",
    LAKEGATE_HTTP: "127.0.0.1:0",
    LAKEGATE_SCRATCH: scratch,
  };
  const child = spawnCli(args, { ...options, env: { ...defaults, ...options.env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].on("data", (chunk) => {
      output[name] += chunk;
    });
  }
  const server = await whenReady(child, async () => output.stdout.includes("\n"));
  onTestFinished(async () => void (await server.stop()));
  return {
    address: /gRPC on (\S+)/.exec(output.stdout)?.[1] ?? "",
    httpAddress: /HTTP on (\S+)/.exec(output.stdout)?.[1] ?? "",
    output: () => output.stdout + output.stderr,
    /** The whole lines so far. It throws if one is not JSON. */
    logs: () =>
      output.stderr
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    signal: (name: NodeJS.Signals) => child.kill(name),
    stop: server.stop,
  };
}
