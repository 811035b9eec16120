import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { projectPath } from "./worker.ts";

const START_TIMEOUT_MS = 120_000;
const POLL_MS = 50;
const KEPT_OUTPUT_CHARACTERS = 20_000;

/** A program that scripts/install-servers.sh installs. */
export function serverProgram(name: string): string {
  const path = projectPath(`.tools/servers/bin/${name}`);
  if (!existsSync(path)) throw new Error(`${name} is not installed. Run: npm run install:tools`);
  return path;
}

/** Runs such a program to its end, with no variables but `env`. */
export function runProgram(
  name: string,
  args: readonly string[],
  options: { env?: NodeJS.ProcessEnv; cwd?: string; input?: string } = {},
) {
  const { status, stdout, stderr, error } = spawnSync(serverProgram(name), args, {
    ...options,
    env: options.env ?? {},
    encoding: "utf8",
    timeout: START_TIMEOUT_MS,
  });
  if (error) throw error;
  return { code: status, stdout, stderr };
}

/** Different loopback ports that were free a moment ago. */
export async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

export async function answers(url: string): Promise<boolean> {
  const response = await fetch(url);
  await response.arrayBuffer();
  return response.ok;
}

export interface Server {
  /** The end of what it has printed. */
  output(): string;
  /** Gives its exit code. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

/** Waits until a process that was just started is ready. If it ends first, the error holds its output. */
export async function whenReady(child: ChildProcess, isReady: () => Promise<boolean>): Promise<Server> {
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on("data", (chunk) => {
      output = (output + chunk).slice(-KEPT_OUTPUT_CHARACTERS);
    });
  }
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  let hasEnded = false;
  const ended = once(child, "close").then(([code]) => {
    hasEnded = true;
    process.off("exit", kill);
    return code as number | null;
  });
  const stop = (signal: NodeJS.Signals = "SIGKILL") => {
    child.kill(signal);
    return ended;
  };
  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!(await isReady().catch(() => false))) {
    if (hasEnded || Date.now() > deadline) {
      await stop();
      throw new Error(`${child.spawnargs.join(" ")} did not start:\n${output}`);
    }
    await delay(POLL_MS);
  }
  return { output: () => output, stop };
}

/** Starts an installed server with no variables but `env`. */
export function startServer(
  name: string,
  args: readonly string[],
  isReady: () => Promise<boolean>,
  env: NodeJS.ProcessEnv = {},
): Promise<Server> {
  return whenReady(spawn(serverProgram(name), args, { env, stdio: ["ignore", "pipe", "pipe"] }), isReady);
}
