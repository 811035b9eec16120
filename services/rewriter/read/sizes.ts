import { sumBy } from "../../../lib/collections.ts";
import { readLocalFooterBytes } from "../../../lib/parquet/footer.ts";
import { lookupFor } from "../../../lib/parquet/lookup.ts";
import { type ColumnSizes, parseColumnSizes } from "../../../lib/parquet/sizes.ts";
import { type FileReference, isParquet } from "../../../lib/table/file.ts";
import { toArray } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { namedColumns } from "../../../lib/transcode/bind.ts";
import type { Workspace } from "../workspace.ts";
import { fetchFooter, footerKey } from "./contents.ts";
import type { Slice } from "./slice.ts";
import { withOpen } from "./transcoded.ts";

/** Of a Parquet file in an object store, only the footer is fetched. */
export async function columnSizes(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<ColumnSizes> {
  const { caches } = workspace.facilities;
  const key = footerKey(layout, file);
  const known = caches.columnSizes.get(key);
  if (known) return known;
  const sizes = await (isParquet(file) ? parquetSizes : otherSizes)(workspace, layout, file);
  caches.columnSizes.set(key, sizes);
  return sizes;
}

async function parquetSizes(workspace: Workspace, layout: Layout, file: FileReference): Promise<ColumnSizes> {
  const bytes =
    (await fetchFooter(workspace, layout, file)) ??
    (await readLocalFooterBytes(await workspace.open(layout.location, file.path)));
  const sizes = parseColumnSizes(bytes);
  if (!sizes) throw new Error(`${file.path} does not end in a whole Parquet footer`);
  return sizes;
}

async function otherSizes(workspace: Workspace, layout: Layout, file: FileReference): Promise<ColumnSizes> {
  const sizes =
    file.encoding === "orc" &&
    (await withOpen(workspace, layout, file, (source) => source.sizes?.(namedColumns(source, layout))));
  return sizes || { rowCounts: [file.rowCount ?? 0], largestDictionaryBytes: Infinity, columns: [] };
}

/** The stored bytes of each field, in the row groups that hold rows of the slice. */
export async function bytesOfFields(
  workspace: Workspace,
  layout: Layout,
  { file, keep, positions }: Slice,
  fields: readonly Field[],
): Promise<number[]> {
  // Its rows are read whole, whichever columns are wanted.
  if (file.encoding === "avro") return fields.map(() => file.sizeBytes / fields.length);
  const sizes = await columnSizes(workspace, layout, file);
  const wanted = keep === "only" ? toArray(positions) : undefined;
  const touched: number[] = [];
  let [end, next] = [0, 0];
  for (const [group, rowCount] of sizes.rowCounts.entries()) {
    end += rowCount;
    const first = next;
    while ((wanted?.[next] ?? end) < end) next++;
    if (!wanted || next > first) touched.push(group);
  }
  const lookup = lookupFor(layout, sizes);
  return fields.map((field) => {
    const column = lookup(sizes.columns, field);
    return sumBy(touched, (group) => column?.bytes[group] ?? 0);
  });
}
