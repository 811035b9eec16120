import { mkdir, mkdtemp, readdir, realpath, rm } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { sha256 } from "./sha256.ts";

/** `lakegate-KIND-HOST-PID-MADE-RANDOM`. Containers may share a folder, and each counts its own processes. */
const NAME = /^lakegate-[a-z]+-(\w{8})-(\d+)-(\d+)-\w{6}$/;

function hostTag(): string {
  return sha256(hostname()).slice(0, 8);
}

/** A new folder in `parent`, whose name says which process it belongs to. */
export async function makeScratchFolder(parent: string, kind: "work" | "cache" | "cli"): Promise<string> {
  await mkdir(parent, { recursive: true });
  return realpath(await mkdtemp(join(parent, `lakegate-${kind}-${hostTag()}-${process.pid}-${Date.now()}-`)));
}

/** Removes the folders of this host's processes that have died. They may hold rows. */
export async function removeAbandonedScratch(parent: string): Promise<void> {
  for (const name of await readdir(parent).catch(() => [])) {
    const [, host, pid, madeMs] = NAME.exec(name) ?? [];
    if (host !== hostTag() || isOwnerAlive(Number(pid), Number(madeMs))) continue;
    // One of another user's stays.
    await rm(join(parent, name), { recursive: true, force: true }).catch(() => {});
  }
}

function isOwnerAlive(pid: number, madeMs: number): boolean {
  // A container that starts again gives its process the same id.
  if (pid === process.pid) return madeMs >= Math.floor(performance.timeOrigin);
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}
