import { createHash } from "node:crypto";
import pLimit from "p-limit";
import { allFinished } from "../../collections.ts";
import { present } from "../../errors.ts";
import type { Fate, Overwrites, StampedVersion } from "../../table/format.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import { asDelta } from "../snapshot/snapshot.ts";
import { HINT_NAME, type Listing, type LogFolder } from "./folder.ts";

const PARALLEL_READS = 16;

/** Spark's default log stores look for a version and then write it, and so replace one that came in between. */
export class DeltaOverwrites implements Overwrites {
  readonly #folder: LogFolder;

  constructor(folder: LogFolder) {
    this.#folder = folder;
  }

  stampOf(snapshot: Snapshot): string {
    return digestOf(present(asDelta(snapshot).position.head, "a commit of the snapshot"));
  }

  fatesOf(versions: readonly StampedVersion[]): Promise<Fate[]> {
    let listing: Promise<Listing> | undefined;
    const fateOf = async ({ version, stamp }: StampedVersion): Promise<Fate> => {
      const head = await this.#folder.head(version);
      if (head !== undefined) return digestOf(head) === stamp ? "in place" : "overwritten";
      listing ??= this.#folder.list();
      return (await listing).checkpoints.some((checkpoint) => checkpoint.version >= version)
        ? "cleaned"
        : "gone";
    };
    const inTurn = pLimit(PARALLEL_READS);
    return allFinished(versions.map((each) => inTurn(fateOf, each)));
  }

  async forgetFrom(version: bigint): Promise<void> {
    const folder = this.#folder;
    const { checkpoints } = await folder.list(version);
    const hint = ((await folder.hint()) ?? -1n) >= version ? [HINT_NAME] : [];
    for (const name of [...hint, ...checkpoints.flatMap(({ names }) => names)]) {
      await folder.storage.delete(folder.locate(`.${name}.crc`));
      await folder.storage.delete(folder.locate(name));
    }
  }

  async replay(base: Snapshot, versions: readonly bigint[]): Promise<Snapshot> {
    let snapshot = asDelta(base);
    for (const version of versions) {
      snapshot = snapshot.after(
        present(await this.#folder.readCommit(version), `a version ${version}`),
      ).snapshot;
    }
    return snapshot;
  }
}

function digestOf(head: string): string {
  return createHash("sha256").update(head, "latin1").digest("hex").slice(0, 24);
}
