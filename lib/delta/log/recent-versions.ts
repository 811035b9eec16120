import type { CommitSummary } from "../../table/change.ts";
import type { Position } from "../snapshot/snapshot.ts";
import type { State } from "../snapshot/state.ts";

/** A little more than the usual distance between two checkpoints. States share nearly all of their memory. */
const MAX_VERSIONS = 128;

export interface Version {
  readonly state: State;
  readonly position: Position;
  readonly summary: CommitSummary;
}

/** The last versions that a log has read or written: consecutive, and of one history. Storage may have lost them. */
export class RecentVersions {
  /** Oldest first. */
  #versions: Version[] = [];

  /** `previous` is where the version before it stood. */
  add(version: Version, previous: Position | undefined): void {
    if (this.#indexOf(version.position) >= 0) return;
    const index = previous ? this.#indexOf(previous) : -1;
    const newest = this.#versions.at(-1)?.position.version ?? -1n;
    // Someone who walks through old history must not push out the end of the log.
    if (index < 0 && version.position.version < newest) return;
    this.#versions = [...this.#versions.slice(Math.max(0, index + 2 - MAX_VERSIONS), index + 1), version];
  }

  get(version: bigint): Version | undefined {
    return this.#versions[Number(version - (this.#versions[0]?.position.version ?? 0n))];
  }

  /** The version at this position and those before it, newest first. */
  upTo(position: Position): Version[] {
    return this.#versions.slice(0, this.#indexOf(position) + 1).reverse();
  }

  clear(): void {
    this.#versions = [];
  }

  #indexOf({ version, head }: Position): number {
    const found = this.get(version);
    return found && found.position.head === head ? this.#versions.indexOf(found) : -1;
  }
}
