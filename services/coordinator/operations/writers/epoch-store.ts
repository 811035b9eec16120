import { createReadStream } from "node:fs";
import type { ZodType } from "zod";
import { allFinished } from "../../../../lib/collections.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import { confine, joinLocation } from "../../../../lib/storage/location.ts";
import { encodeRecord, readRecord } from "../../../../lib/storage/record-chain.ts";
import type { Part } from "../../../../lib/tasks/rows.ts";
import type { Context } from "../../engine/context.ts";
import type { Table } from "../../engine/table.ts";
import { contentSchema, type EpochContent, type PartContent, partSchema } from "./content.ts";
import type { WriterRecord } from "./record.ts";

const CONTENT = "content.json";
/** Fits a part too, which has none. */
const ownPathsSchema = contentSchema
  .pick({ formatVersion: true, ownPaths: true })
  .partial({ ownPaths: true });

/** What one writer's epochs and parts hold: a folder for each, written before a record names it. */
export class EpochStore {
  readonly #context: Context;
  readonly #table: Table;
  readonly #path: string;

  constructor(table: Table, writerFolder: string) {
    this.#context = table.context;
    this.#table = table;
    this.#path = `_lakegate/epochs/${writerFolder}`;
  }

  /** It starts with the fence, by which a later holder knows that nobody can still use the folder. */
  newId(fence: bigint): string {
    return `${fence}-${this.#context.environment.uuid()}`;
  }

  /** Relative to the table. */
  folderOf(id: string): string {
    return `${this.#path}/${id}`;
  }

  write(id: string, content: EpochContent | PartContent): Promise<void> {
    return this.#context.storage.put(this.#locate(id, CONTENT), encodeRecord(content));
  }

  /** Undefined once the epoch has committed or been discarded, and if its content is lost or damaged. */
  readEpoch(id: string): Promise<EpochContent | undefined> {
    return this.#read(id, contentSchema);
  }

  readPart(id: string): Promise<PartContent | undefined> {
    return this.#read(id, partSchema);
  }

  /** Copies a caller's rows, which may not outlive the call, and gives their path in the table. */
  async keepRows(id: string, part: Part): Promise<string> {
    const { storage, environment } = this.#context;
    const name = `${environment.uuid()}.rows`;
    if (part.kind === "inline") await storage.put(this.#locate(id, name), part.bytes);
    else {
      const { location } = part.kind === "staged" ? part : await confine(storage, part.table, part.path);
      const copy = await storage.borrow(location);
      if (!copy) throw new LakegateError("BAD_FILE", "the file with the rows is gone");
      async function* bytes(path: string): AsyncIterable<Uint8Array> {
        yield* createReadStream(path);
      }
      await storage.put(this.#locate(id, name), bytes(copy.path)).finally(() => copy.release());
    }
    return `${this.folderOf(id)}/${name}`;
  }

  /** Removes a folder, and files of the table that go with it. What stays is left to `sweep` and to vacuum. */
  async remove(id: string, paths: readonly string[] = []): Promise<void> {
    await this.#remove(id, paths).catch(this.#warn);
  }

  /** Removes what `before` held and `after` does not, or leaves it like `remove`. None of it may have committed. */
  async discard(before: WriterRecord | undefined, after: WriterRecord): Promise<void> {
    const kept = idsOf(after);
    await this.erase([...(before ? idsOf(before) : [])].filter((id) => !kept.has(id))).catch(this.#warn);
  }

  /** Removes epochs and parts that never committed, with the files that Lakegate wrote for them, or throws. */
  async erase(ids: readonly string[]): Promise<void> {
    for (const id of ids) {
      const { ownPaths = [] } = (await this.#read(id, ownPathsSchema)) ?? {};
      // Nothing keeps a job from committing an epoch's file by itself.
      const { files } = ownPaths.length > 0 ? await this.#table.sequencer.newest() : this.#table.head;
      await this.#remove(
        id,
        ownPaths.filter((path) => !files.get(path)),
      );
    }
  }

  /** Removes the folders that earlier holders left behind. */
  async sweep(record: WriterRecord): Promise<void> {
    const folder = joinLocation(this.#table.location, this.#path);
    const objects = (await this.#context.storage.list(folder, { recursive: true }).catch(this.#warn)) ?? [];
    const kept = idsOf(record);
    for (const id of new Set(objects.map(({ name }) => name.split("/")[0] ?? ""))) {
      if (Number.parseInt(id, 10) < record.fence && !kept.has(id)) await this.remove(id);
    }
  }

  /** The folder goes last, since it names the files. */
  async #remove(id: string, paths: readonly string[]): Promise<void> {
    const { storage } = this.#context;
    await allFinished(
      paths.map(async (path) =>
        storage.delete((await confine(storage, this.#table.location, path)).location),
      ),
    );
    await storage.deleteFolder(this.#locate(id));
  }

  readonly #warn = (error: unknown): undefined => {
    this.#context.logger.warn(
      { err: error, table: this.#table.name },
      "an epoch's files could not be removed",
    );
  };

  #read<Content>(id: string, schema: ZodType<Content>): Promise<Content | undefined> {
    const { storage, logger } = this.#context;
    return readRecord(storage, this.#locate(id, CONTENT), schema, (err) =>
      logger.warn({ err }, "the content of an epoch is damaged"),
    );
  }

  #locate(id: string, name = ""): string {
    return joinLocation(this.#table.location, this.folderOf(id), name);
  }
}

function idsOf({ prepared, parts }: WriterRecord): Set<string> {
  return new Set([...prepared, ...parts].map(({ id }) => id));
}
