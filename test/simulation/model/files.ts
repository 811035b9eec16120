import { encodeVectorFile, vectorFileName } from "../../../lib/delta/deletes/vector-file.ts";
import type { Environment } from "../../../lib/environment.ts";
import { LakegateError, type Reason } from "../../../lib/errors.ts";
import { encodePuffinVectors } from "../../../lib/iceberg/deletes/puffin.ts";
import type { Storage } from "../../../lib/storage/storage.ts";
import type { Deletes, FileReference, NewDeletes, NewFile } from "../../../lib/table/file.ts";
import { positionsOf } from "../../../lib/table/positions.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Part } from "../../../lib/tasks/rows.ts";
import { JSON_CODEC } from "../checker/codecs.ts";
import type { Column, Row } from "../checker/rows.ts";
import { vectorAt } from "../checker/vectors.ts";

export type StoredRow = Row & { readonly path: string; readonly position: number };

/** Writes are cut at this many rows, so that one task often makes several files. */
const MAX_FILE_ROWS = 8;

/** One task's access to a table whose data files are JSON. Its vectors are real. */
export class ModelFiles {
  readonly layout: Layout;
  readonly #storage: Storage;
  readonly #environment: Environment;
  readonly #written: string[];

  constructor(storage: Storage, environment: Environment, layout: Layout, written: string[] = []) {
    this.#written = written;
    this.#storage = storage;
    this.#environment = environment;
    this.layout = layout;
  }

  /** The same task's access under another layout. */
  laidOut(layout: Layout): ModelFiles {
    return new ModelFiles(this.#storage, this.#environment, layout, this.#written);
  }

  /** Rows that a task is given as files in the table become inline ones. */
  async inlined<Rows extends { readonly parts: readonly Part[] }>(rows: Rows): Promise<Rows> {
    const parts = rows.parts.map(async (part) =>
      part.kind === "table"
        ? { kind: "inline", bytes: await this.bytes(part.path, "BAD_FILE", part.table) }
        : part,
    );
    return { ...rows, parts: await Promise.all(parts) };
  }

  async bytes(
    path: string,
    ifMissing: Reason = "SNAPSHOT_TOO_OLD",
    table = this.layout.location,
  ): Promise<Buffer> {
    const bytes = await this.#storage.read(`${table}/${path}`);
    if (!bytes) throw new LakegateError(ifMissing, `the file ${path} does not exist`);
    return bytes as Buffer;
  }

  async physical({ path }: FileReference): Promise<StoredRow[]> {
    return JSON_CODEC.decode(await this.bytes(path)).map((row, position) => ({
      ...(row as Row),
      path,
      position,
    }));
  }

  async deleted(file: FileReference): Promise<number[]> {
    const lists = await Promise.all(file.deletes.map((deletes) => this.#hiddenBy(deletes, file)));
    return [...new Set(lists.flat())];
  }

  async live(files: readonly FileReference[]): Promise<StoredRow[]> {
    const liveIn = async (file: FileReference) => {
      const [rows, deleted] = await Promise.all([this.physical(file), this.deleted(file)]);
      return rows.filter(({ position }) => !deleted.includes(position));
    };
    return (await Promise.all(files.map(liveIn))).flat();
  }

  async write(rows: readonly Row[]): Promise<NewFile[]> {
    const homeOf = (row: Row) => (this.layout.spec.fields.length > 0 ? row.p : null);
    const files = [];
    for (const home of new Set(rows.map(homeOf))) {
      for (const left = rows.filter((row) => homeOf(row) === home); left.length > 0; ) {
        const taken = left.splice(0, MAX_FILE_ROWS);
        const bytes = JSON_CODEC.encode(taken);
        files.push(this.describe(await this.store("part", bytes), bytes.length, taken));
      }
    }
    return files;
  }

  describe(path: string, sizeBytes: number, rows: readonly Row[]): NewFile {
    const { spec, fields } = this.layout;
    const columns = fields.map(({ id, name }) => {
      const values = rows.flatMap((row) => row[name as Column] ?? []);
      const bounds = values.length > 0 && {
        min: BigInt(Math.min(...values)),
        max: BigInt(Math.max(...values)),
      };
      return [id, { ...bounds, nullCount: rows.length - values.length }] as const;
    });
    const partition = { spec, values: spec.fields.map(() => BigInt(rows[0].p as number)) };
    return { path, sizeBytes, rowCount: rows.length, partition, columns: new Map(columns) };
  }

  async writeDeletes({ uri = "" }: FileReference, hidden: readonly number[]): Promise<NewDeletes> {
    const [positions, rowCount] = [positionsOf(hidden), hidden.length];
    if (this.layout.deleteEncoding === "position-file") {
      const bytes = Buffer.from(JSON.stringify(hidden.map((pos) => ({ file_path: uri, pos }))));
      return { path: await this.store("deletes", bytes), fileSizeBytes: bytes.length, rowCount };
    }
    const isPuffin = this.layout.deleteEncoding === "puffin";
    const { bytes, vectors } = isPuffin
      ? encodePuffinVectors([{ uri, positions }])
      : encodeVectorFile([positions]);
    const uuid = this.#environment.uuid();
    const path = await this.#put(isPuffin ? `data/${uuid}.puffin` : vectorFileName(uuid), bytes);
    return { path, fileSizeBytes: bytes.length, rowCount, vector: vectors[0] };
  }

  store(prefix: string, bytes: Uint8Array): Promise<string> {
    const name = `${prefix}-${this.#environment.uuid().slice(0, 13)}.parquet`;
    return this.#put([this.layout.dataFolder, name].filter(Boolean).join("/"), bytes);
  }

  async removeWritten(): Promise<void> {
    await Promise.allSettled(this.#written.map((location) => this.#storage.delete(location)));
  }

  async #put(path: string, bytes: Uint8Array): Promise<string> {
    const location = `${this.layout.location}/${path}`;
    this.#written.push(location);
    await this.#storage.put(location, bytes);
    return path;
  }

  async #hiddenBy(deletes: Deletes, file: FileReference): Promise<number[]> {
    if (deletes.kind === "inline") throw new Error("nothing in the simulation writes inline vectors");
    const bytes = await this.bytes(deletes.path);
    if (deletes.kind === "vector") return vectorAt(bytes, deletes.offset);
    const listed = JSON_CODEC.decode(bytes);
    if (deletes.kind === "positions")
      return listed.filter(({ file_path }) => file_path === file.uri).map(({ pos }) => Number(pos));
    const keys = this.layout.fields
      .filter(({ id }) => deletes.fieldIds.includes(id))
      .map(({ name }) => name as Column);
    return (await this.physical(file))
      .filter((row) => listed.some((each) => keys.every((key) => each[key] === row[key])))
      .map(({ position }) => position);
  }
}
