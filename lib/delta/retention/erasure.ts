import type { LimitFunction } from "p-limit";
import type { Database } from "../../duckdb/database.ts";
import type { Environment } from "../../environment.ts";
import { hasReason } from "../../errors.ts";
import { callForEach } from "../../storage/parallel.ts";
import type { Erasure, Forgetting, Naming } from "../../table/erasure.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import { CheckpointReader } from "../checkpoint/reader.ts";
import { writeCheckpoint } from "../checkpoint/writer.ts";
import type { Action } from "../log/actions.ts";
import {
  type Checkpoint,
  checkpointName,
  commitName,
  HINT_NAME,
  LOG_FOLDER,
  type LogFolder,
  SIDECAR_FOLDER,
} from "../log/folder.ts";
import { fromListing, fromSegment, loadSnapshot, type Segment } from "../log/loader.ts";
import { PLACEHOLDER } from "../log/placeholder.ts";
import { pathFromUri } from "../snapshot/paths.ts";
import { asDelta, type DeltaSnapshot } from "../snapshot/snapshot.ts";
import { filesBefore, versionIn } from "./log-cleanup.ts";
import { namingsIn } from "./namings.ts";

export class DeltaErasure implements Erasure {
  readonly #folder: LogFolder;
  readonly #database: Database;
  readonly #environment: Environment;
  readonly #checkpointing: LimitFunction;

  /** A checkpoint takes its tombstones from the one before, so none is written while those are removed. */
  constructor(folder: LogFolder, database: Database, environment: Environment, checkpointing: LimitFunction) {
    this.#checkpointing = checkpointing;
    this.#folder = folder;
    this.#database = database;
    this.#environment = environment;
  }

  async visit(
    head: Snapshot,
    after: bigint | undefined,
    visitor: (naming: Naming) => void,
    signal: AbortSignal,
  ): Promise<bigint[]> {
    const { rules } = asDelta(head);
    const tell = (actions: readonly Action[], version: bigint): void => {
      signal.throwIfAborted();
      for (const naming of namingsIn(actions, version, rules)) visitor(naming);
    };
    const [versions, wanted] = [[] as bigint[], (after ?? -1n) + 1n];
    for await (const { version, actions } of this.#folder.commits(head.version, wanted, -1n)) {
      tell(actions, version);
      versions.push(version);
    }
    const oldest = versions.at(-1) ?? head.version + 1n;
    if (oldest === wanted) return versions;

    // The log has a gap here. Whatever lies before it is read, and so is the checkpoint that leads past it.
    await fromListing(this.#folder, async ({ commits, checkpoints }) => {
      const earlier = commits.filter((version) => version < oldest);
      await callForEach(earlier, signal, async (version) =>
        tell((await this.#folder.readCommit(version))?.actions ?? [], version),
      );
      const bridge = checkpoints.findLast(({ version }) => version >= oldest - 1n)?.version ?? oldest;
      for (const checkpoint of checkpoints.filter(({ version }) => version <= bridge)) {
        const reader = await CheckpointReader.open(this.#folder, this.#database, checkpoint);
        for (const action of ["add", "remove"] as const)
          await reader.readFiles(action, (actions) => tell(actions, checkpoint.version));
      }
    });
    return versions;
  }

  async forget(head: Snapshot, forgetting: Forgetting): Promise<void> {
    const { through, signal } = forgetting;
    if (through < 0n) return;
    const start = await this.#firstAfter(asDelta(head), through);
    const isOtherForm = ({ version, names }: Checkpoint): boolean =>
      version === start.version && !names.includes(checkpointName(version));
    await this.#checkpointing(async () => {
      await this.#checkpoint(start, undefined);
      await this.#removeCheckpoints((await this.#folder.list(start.version)).checkpoints.filter(isOtherForm));
      await this.#clean(asDelta(head), start.version, forgetting);
    });

    // Version 0 is gone by now, so no reader starts among these.
    const commits = (await this.#folder.list()).commits.filter((version) => version < start.version);
    await callForEach(commits, signal, async (version) => {
      if ((await this.#folder.head(version)) !== undefined)
        await this.#folder.storage.put(this.#folder.locate(commitName(version)), PLACEHOLDER);
    });
  }

  /** A checkpoint that another process was writing meanwhile has its tombstones from the old log. */
  async finish(head: Snapshot, forgetting: Forgetting): Promise<void> {
    const { through } = forgetting;
    const first = through < 0n ? undefined : (await this.#folder.list(through + 1n)).checkpoints.at(-1);
    if (first) await this.#checkpointing(() => this.#clean(asDelta(head), first.version, forgetting));
  }

  isMetadata(_head: Snapshot, path: string): boolean {
    const [folder, name = ""] = path.split("/");
    return (
      folder === LOG_FOLDER && ([HINT_NAME, SIDECAR_FOLDER].includes(name) || versionIn(name) !== undefined)
    );
  }

  /** The next version or, if the log has a gap there, the first that it leads to again. */
  async #firstAfter(head: DeltaSnapshot, through: bigint): Promise<DeltaSnapshot> {
    const { checkpoints } = await this.#folder.list(through + 1n);
    for (const version of [through + 1n, ...checkpoints.map((each) => each.version).reverse()]) {
      if (version >= head.version) break;
      try {
        return await loadSnapshot(this.#folder, this.#database, version);
      } catch (error) {
        if (!hasReason(error, "SNAPSHOT_TOO_OLD", "UNSUPPORTED_FEATURE")) throw error;
      }
    }
    return head;
  }

  /** Removes all before the checkpoint of `first` but the commits after 0, and later checkpoints that name the files. */
  async #clean(head: DeltaSnapshot, first: bigint, { paths, signal }: Forgetting): Promise<void> {
    const folder = this.#folder;
    const { checkpoints, telling } = await fromListing(folder, async ({ checkpoints }) => {
      const telling: Checkpoint[] = [];
      for (const checkpoint of checkpoints.filter(({ version }) => version > first))
        if (await this.#namesAny(checkpoint, paths)) telling.push(checkpoint);
      return { checkpoints, telling };
    });
    await this.#removeCheckpoints([...checkpoints.filter(({ version }) => version < first), ...telling]);
    const derived = (await filesBefore(folder, first)).filter(
      ({ name, version }) => version === 0n || name !== commitName(version),
    );
    await callForEach(derived, signal, ({ name }) => folder.storage.delete(folder.locate(name)));
    if (telling.length === 0) return;
    await fromSegment(folder, head.version, (segment) => this.#checkpoint(head, segment)).catch(
      (error: unknown) => {
        // Log cleanup may have relied on one of those, and removed all before it.
        if (!hasReason(error, "SNAPSHOT_TOO_OLD", "TABLE_CORRUPT")) throw error;
        return this.#checkpoint(head, undefined);
      },
    );
  }

  /** One that cannot be read may name any. */
  async #namesAny(checkpoint: Checkpoint, paths: ReadonlySet<string>): Promise<boolean> {
    let isNamed = false;
    const reader = await this.#open(checkpoint);
    await reader?.readFiles("remove", (actions) => {
      isNamed ||= actions.some(
        ({ remove }) => remove && paths.has(pathFromUri(this.#folder.table, remove.path)),
      );
    });
    return isNamed || !reader;
  }

  /** The sidecars go first, since only the checkpoints name them. Two checkpoints may share one. */
  async #removeCheckpoints(leaving: readonly Checkpoint[]): Promise<void> {
    const folder = this.#folder;
    const remove = async (name: string, ...parent: string[]): Promise<void> => {
      for (const each of [`.${name}.crc`, name]) await folder.storage.delete(folder.locate(...parent, each));
    };
    const hint = await folder.hint();
    if (leaving.some(({ version, names }) => version === hint && names.includes(checkpointName(hint))))
      await remove(HINT_NAME);
    const names = new Set(leaving.flatMap((checkpoint) => checkpoint.names));
    const sidecars = await this.#sidecarsOf(leaving);
    if (sidecars.size > 0) {
      const staying = (await folder.list()).checkpoints.filter(
        (each) => !each.names.some((name) => names.has(name)),
      );
      for (const name of await this.#sidecarsOf(staying)) sidecars.delete(name);
    }
    for (const name of sidecars) await remove(name, SIDECAR_FOLDER);
    for (const name of names) await remove(name);
  }

  async #sidecarsOf(checkpoints: readonly Checkpoint[]): Promise<Set<string>> {
    const names = new Set<string>();
    if ((await this.#folder.storage.list(this.#folder.locate(SIDECAR_FOLDER))).length === 0) return names;
    for (const checkpoint of checkpoints)
      for (const name of (await this.#open(checkpoint))?.sidecars ?? []) names.add(name);
    return names;
  }

  #open(checkpoint: Checkpoint): Promise<CheckpointReader | undefined> {
    return CheckpointReader.open(this.#folder, this.#database, checkpoint).catch((error: unknown) => {
      if (hasReason(error, "TABLE_CORRUPT")) return undefined;
      throw error;
    });
  }

  #checkpoint(snapshot: DeltaSnapshot, segment: Segment | undefined): Promise<void> {
    const [folder, database, nowMs] = [this.#folder, this.#database, this.#environment.now()];
    return writeCheckpoint({ folder, database, snapshot, segment, nowMs, mayPublish: async () => true });
  }
}
