import type { Table as ArrowTable } from "apache-arrow";
import type { Row } from "./row-objects.ts";
import { given } from "./session.ts";

// Arrow and Parquet are slow to load, so only callers who read pay for them.

/** The messages of a scan as Arrow tables. */
export async function* partsOf(replies: AsyncIterable<{ parquet: Uint8Array }>): AsyncGenerator<ArrowTable> {
  const [{ tableFromIPC }, { readParquet }] = await Promise.all([
    import("apache-arrow"),
    import("parquet-wasm"),
  ]);
  for await (const { parquet } of replies) yield tableFromIPC(readParquet(parquet).intoIPCStream());
}

export async function joined(parts: AsyncIterable<ArrowTable>): Promise<ArrowTable> {
  const all: ArrowTable[] = [];
  for await (const part of parts) all.push(part);
  return given(all[0]).concat(...all.slice(1));
}

export async function objectsOf<Shape extends object = Row>(table: ArrowTable): Promise<Shape[]> {
  const { toObjects } = await import("./row-objects.ts");
  return table.batches.flatMap(toObjects) as Shape[];
}
