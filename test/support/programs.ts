import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { projectPath } from "./worker.ts";

export const CLIENT_PYTHON = projectPath(".tools/client/bin/python");

/** Runs a program in the project's folder and gives its output. A failure shows all that it printed. */
export async function runProgram(file: string, args: readonly string[], env: NodeJS.ProcessEnv = {}) {
  const options = { cwd: projectPath("."), env: { ...process.env, ...env }, maxBuffer: 2 ** 26 };
  const { stdout } = await promisify(execFile)(file, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout ?? ""}`);
  });
  return stdout;
}
