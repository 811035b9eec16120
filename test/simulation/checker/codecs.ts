import * as arrow from "apache-arrow";
import * as parquet from "parquet-wasm/node";
import { COLUMNS, type Row } from "./rows.ts";

type Fields = Record<string, number | string | null>;

/** How data files and position-delete files hold their rows. */
export interface Codec {
  /** Keyed changes have a column more. */
  encode(rows: readonly (Row & { op?: string })[]): Buffer;
  decode(bytes: Uint8Array): Fields[];
}

/** For the model rewriter. The coordinator never opens a data file, so it cannot tell. */
export const JSON_CODEC: Codec = {
  encode: (rows) => Buffer.from(JSON.stringify(rows.map(({ id, p, v, op }) => ({ id, p, v, op })))),
  decode: (bytes) => JSON.parse(Buffer.from(bytes).toString()),
};

/** For the real rewriter. */
export const PARQUET_CODEC: Codec = {
  encode(rows) {
    const columns = COLUMNS.map((name) => {
      const values = rows.map((row) => (row[name] === null ? null : BigInt(row[name])));
      return [name, arrow.vectorFromArray(values, new arrow.Int64())];
    });
    if (rows[0]?.op)
      columns.push([
        "op",
        arrow.vectorFromArray(
          rows.map(({ op }) => op),
          new arrow.Utf8(),
        ),
      ]);
    const stream = arrow.tableToIPC(new arrow.Table(Object.fromEntries(columns)), "stream");
    return Buffer.from(parquet.writeParquet(parquet.Table.fromIPCStream(stream)));
  },
  decode: (bytes) =>
    arrow
      .tableFromIPC(parquet.readParquet(bytes).intoIPCStream())
      .toArray()
      .map((row) =>
        Object.fromEntries(
          Object.entries(row.toJSON()).map(([name, value]) => [
            name,
            typeof value === "bigint" ? Number(value) : value,
          ]),
        ),
      ) as Fields[],
};
