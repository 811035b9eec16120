import { spawn } from "node:child_process";
import { once } from "node:events";
import { buffer, text } from "node:stream/consumers";
import { projectPath } from "./worker.ts";

export interface CliOptions {
  readonly input?: string | Uint8Array;
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
}

/** Starts the built executable, so `npm run build` must have run. No `LAKEGATE_*` variable is inherited. */
export function spawnCli(args: readonly string[], { input = "", env, cwd }: CliOptions = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("LAKEGATE_"));
  const child = spawn(process.execPath, [projectPath("dist/cli/bin.cjs"), ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), ...env },
  });
  // A command may end without reading its input.
  child.stdin.on("error", () => {}).end(input);
  return child;
}

export async function runCli(args: readonly string[], options?: CliOptions) {
  const child = spawnCli(args, options);
  const [bytes, stderr, [code]] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { code: code as number | null, stdout: bytes.toString(), bytes, stderr };
}
