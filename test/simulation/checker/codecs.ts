import * as arrow from "apache-arrow";
import * as parquet from "parquet-wasm/node";
import type { Row, Scalar, Struct } from "./rows.ts";

type FileRecord = Record<string, Scalar | Struct>;

export interface FileColumn {
  readonly name: string;
  readonly id?: number | undefined;
  readonly memberIds?: readonly number[] | undefined;
}

export interface FileContent {
  readonly columns: readonly FileColumn[];
  readonly records: readonly FileRecord[];
}

/** Where a member of a row lies in a file. */
export interface Placement {
  readonly key: string;
  readonly inFile: FileColumn;
}

/** How data files and position-delete files hold their rows. */
export interface Codec {
  encode(content: FileContent): Buffer;
  decode(bytes: Uint8Array): FileContent;
}

const decoder = new TextDecoder();
const FIELD_ID = "PARQUET:field_id";

/** A column's type follows from its name: only numbers are ever renamed. */
export function kindOf(name: string): "string" | "struct" | "long" {
  return name === "s" || name === "op" ? "string" : name === "n" ? "struct" : "long";
}

export function contentOf(rows: readonly object[], placements: readonly Placement[]): FileContent {
  const records = (rows as FileRecord[]).map((row) => {
    const record: FileRecord = {};
    for (const { key, inFile } of placements) record[inFile.name] = row[key] ?? null;
    return record;
  });
  return { columns: placements.map(({ inFile }) => inFile), records };
}

/** Finds a column by its id where both sides have ids, and else by its name. One that the file lacks is NULL. */
export function project({ columns, records }: FileContent, placements: readonly Placement[]): Row[] {
  const names = placements.map(({ inFile: { id, name } }) =>
    id === undefined || columns[0].id === undefined ? name : columns.find((each) => each.id === id)?.name,
  );
  return records.map((record) => {
    const row: FileRecord = {};
    for (const [index, name] of names.entries()) row[placements[index].key] = record[name ?? ""] ?? null;
    return row as unknown as Row;
  });
}

/** For the model rewriter. The coordinator never opens a data file, so it cannot tell. */
export const JSON_CODEC: Codec = {
  encode: (content) => Buffer.from(JSON.stringify(content)),
  decode: (bytes) => JSON.parse(decoder.decode(bytes)),
};

/** For the real rewriter. */
export const PARQUET_CODEC: Codec = {
  encode({ columns, records }) {
    const fields = columns.map(fieldOf);
    const children = fields.map(({ name, type }) => {
      const values = records.map((record) => withNumbersAs(BigInt, record[name]));
      return arrow.vectorFromArray(values, type).data[0];
    });
    const data = arrow.makeData({ type: new arrow.Struct(fields), length: records.length, children });
    const table = new arrow.Table(new arrow.RecordBatch(new arrow.Schema(fields), data));
    return Buffer.from(parquet.writeParquet(parquet.Table.fromIPCStream(arrow.tableToIPC(table, "stream"))));
  },
  decode(bytes) {
    const table = arrow.tableFromIPC(parquet.readParquet(bytes).intoIPCStream());
    const columns = table.schema.fields.map(({ name, metadata }) => ({
      name,
      id: metadata.has(FIELD_ID) ? Number(metadata.get(FIELD_ID)) : undefined,
    }));
    return { columns, records: table.toArray().map((row) => withNumbersAs(Number, row) as FileRecord) };
  },
};

function fieldOf({ name, id, memberIds = [] }: FileColumn): arrow.Field {
  const field = (name: string, type: arrow.DataType, id: number | undefined) =>
    new arrow.Field(name, type, true, new Map(id === undefined ? [] : [[FIELD_ID, String(id)]]));
  const members = [field("a", new arrow.Int64(), memberIds[0]), field("b", new arrow.Utf8(), memberIds[1])];
  const types = { long: new arrow.Int64(), string: new arrow.Utf8(), struct: new arrow.Struct(members) };
  return field(name, types[kindOf(name)], id);
}

function withNumbersAs(convert: (value: number | bigint) => unknown, value: unknown): unknown {
  if (typeof value === "number" || typeof value === "bigint") return convert(value);
  if (typeof value !== "object" || value === null) return value;
  const members = Object.entries((value as Partial<arrow.StructRow>).toJSON?.() ?? value);
  return Object.fromEntries(members.map(([name, member]) => [name, withNumbersAs(convert, member)]));
}
