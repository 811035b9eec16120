import { encodeVectorFile, vectorFileName } from "../../../lib/delta/deletes/vector-file.ts";
import type { Environment } from "../../../lib/environment.ts";
import { LakegateError, type Reason } from "../../../lib/errors.ts";
import { encodePuffinVectors } from "../../../lib/iceberg/deletes/puffin.ts";
import type { Storage } from "../../../lib/storage/storage.ts";
import type { Deletes, FileReference, NewDeletes, NewFile } from "../../../lib/table/file.ts";
import { positionsOf } from "../../../lib/table/positions.ts";
import { type ColumnPath, columnPaths, type Field, leafOf } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Part } from "../../../lib/tasks/rows.ts";
import { contentOf, JSON_CODEC, type Placement, project } from "../checker/codecs.ts";
import type { Column, Row, Scalar } from "../checker/rows.ts";
import { positionsIn, vectorAt } from "../checker/vectors.ts";
import { valueIn } from "./expressions.ts";

export type StoredRow = Row & { readonly path: string; readonly position: number };

/** Writes are cut at this many rows, so that one task often makes several files. */
const MAX_FILE_ROWS = 8;

export const toValue = (value: Scalar) => (typeof value === "number" ? BigInt(value) : value);

/** One task's access to a table whose data files are JSON. Its vectors are real, and its rows go by the layout's names. */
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
    if (!bytes)
      throw new LakegateError(ifMissing, `the file ${path} does not exist`, { metadata: { missing: path } });
    return bytes as Buffer;
  }

  /** A column that the layout lacks is left out, so a rewrite under an old layout loses it. */
  rowsIn(bytes: Buffer, fields = this.layout.fields): Row[] {
    return project(JSON_CODEC.decode(bytes), this.#placements(fields));
  }

  async physical({ path }: FileReference): Promise<StoredRow[]> {
    return this.rowsIn(await this.bytes(path)).map((row, position) => Object.assign(row, { path, position }));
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
    const homeOf = (row: Row) => String(this.#partitionOf(row));
    const files = [];
    for (const home of new Set(rows.map(homeOf))) {
      for (const left = rows.filter((row) => homeOf(row) === home); left.length > 0; ) {
        const taken = left.splice(0, MAX_FILE_ROWS);
        const bytes = JSON_CODEC.encode(contentOf(taken, this.#placements(this.layout.fields)));
        files.push(this.describe(await this.store("part", bytes), bytes.length, taken));
      }
    }
    return files;
  }

  describe(path: string, sizeBytes: number, rows: readonly Row[]): NewFile {
    const { spec, fields } = this.layout;
    const leaves = columnPaths(fields).filter((column) => leafOf(column).type.kind !== "struct");
    const columns = leaves.map((column) => [leafOf(column).id, statisticsOf(rows, column)] as const);
    const partition = { spec, values: this.#partitionOf(rows[0]) };
    return { path, sizeBytes, rowCount: rows.length, partition, columns: new Map(columns) };
  }

  async writeDeletes({ uri = "" }: FileReference, hidden: readonly number[]): Promise<NewDeletes> {
    const [positions, rowCount] = [positionsOf(hidden), hidden.length];
    if (this.layout.deleteEncoding === "position-file") {
      const bytes = JSON_CODEC.encode({
        columns: [],
        records: hidden.map((pos) => ({ file_path: uri, pos })),
      });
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

  #placements(fields: readonly Field[]): Placement[] {
    const isById = this.layout.columnLookup === "id";
    return fields.map(({ id, name, physicalName = name }) => ({
      key: name,
      inFile: { name: physicalName, id: isById ? id : undefined },
    }));
  }

  /** The workload partitions only by whole columns. */
  #partitionOf(row: Row) {
    return this.layout.spec.fields.map(({ name }) => toValue(row[name as "p" | "s"] ?? null));
  }

  async #put(path: string, bytes: Uint8Array): Promise<string> {
    const location = `${this.layout.location}/${path}`;
    this.#written.push(location);
    await this.#storage.put(location, bytes);
    return path;
  }

  async #hiddenBy(deletes: Deletes, file: FileReference): Promise<number[]> {
    if (deletes.kind === "inline") return positionsIn(Buffer.from(deletes.data));
    const bytes = await this.bytes(deletes.path);
    if (deletes.kind === "vector") return vectorAt(bytes, deletes.offset);
    if (deletes.kind === "positions") {
      const { records } = JSON_CODEC.decode(bytes);
      return records.filter(({ file_path }) => file_path === file.uri).map(({ pos }) => Number(pos));
    }
    const fields = this.layout.fields.filter(({ id }) => deletes.fieldIds.includes(id));
    const [listed, keys] = [this.rowsIn(bytes, fields), fields.map(({ name }) => name as Column)];
    return (await this.physical(file))
      .filter((row) => listed.some((each) => keys.every((key) => each[key] === row[key])))
      .map(({ position }) => position);
  }
}

function statisticsOf(rows: readonly Row[], column: ColumnPath) {
  const values = rows.map((row) => valueIn(row, column) as Scalar).filter((value) => value !== null);
  const nullCount = rows.length - values.length;
  if (values.length === 0) return { nullCount };
  values.sort((left, right) => (left < right ? -1 : 1));
  return { min: toValue(values[0]), max: toValue(values[values.length - 1]), nullCount };
}
