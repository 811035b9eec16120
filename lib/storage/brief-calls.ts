import { realpath, statfs } from "node:fs/promises";
import { relativeTo } from "./location.ts";

/** Linux's numbers for ext2 to ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs. None of them waits for a server. */
const LOCAL_FILE_SYSTEMS = new Set([
  0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0xf2f52010, 0x01021994, 0x794c7630,
]);
/** This long after the first call in a turn of the event loop, the rest go to the thread pool, so that the turn ends. */
const TURN_MS = 20;
/** A call that takes longer has waited for the disk. */
const SLOW_MS = 1;
/** After such a call, all go to the thread pool for this many times as long as it took. */
const PAUSE_FACTOR = 20;

/**
 * Decides which small reads the event loop makes itself. The kernel answers one from its cache in a few
 * microseconds, and handing it to the thread pool costs several times that.
 */
export class BriefCalls {
  readonly #now: () => number;
  readonly #roots: string[] = [];
  #turnEndMs: number | undefined;
  #pausedUntilMs = 0;

  constructor(now = (): number => performance.now()) {
    this.#now = now;
  }

  /** Allows them below `folder`, if that is on a disk of this machine. */
  async allowBelow(folder: string): Promise<void> {
    const [root, stats] = await Promise.all([realpath(folder), statfs(folder)]).catch(() => []);
    if (root && stats && process.platform === "linux" && LOCAL_FILE_SYSTEMS.has(stats.type))
      this.#roots.push(root);
  }

  /** Runs one of two forms of the same call on `path`. The first gives undefined if the call is not brief after all. */
  async run<Result>(
    path: string,
    blocking: () => Result | undefined,
    pooled: () => Promise<Result>,
  ): Promise<Result> {
    const startedMs = this.#now();
    if (startedMs < this.#pausedUntilMs || !this.#roots.some((root) => relativeTo(root, path) !== undefined))
      return pooled();
    if (startedMs >= (this.#turnEndMs ?? this.#startTurn(startedMs))) return pooled();
    try {
      return blocking() ?? pooled();
    } finally {
      const tookMs = this.#now() - startedMs;
      if (tookMs > SLOW_MS) this.#pausedUntilMs = startedMs + PAUSE_FACTOR * tookMs;
    }
  }

  #startTurn(nowMs: number): number {
    setImmediate(() => {
      this.#turnEndMs = undefined;
    });
    this.#turnEndMs = nowMs + TURN_MS;
    return this.#turnEndMs;
  }
}
