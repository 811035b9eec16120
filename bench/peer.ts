import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Runs a command of `peers/peer.py`, in the environment of the independent readers. */
export async function peer<Result>(command: string, args: object = {}): Promise<Result> {
  const running = promisify(execFile)(".tools/python/bin/python", ["bench/peers/peer.py", command], {
    maxBuffer: 2 ** 26,
  });
  running.child.stdin?.end(JSON.stringify(args));
  return JSON.parse((await running).stdout.trimEnd().split("\n").at(-1) ?? "");
}
