import { sumBy } from "../../../lib/collections.ts";
import { readLocalFooterBytes } from "../../../lib/parquet/footer.ts";
import { lookupFor } from "../../../lib/parquet/lookup.ts";
import { type ColumnSizes, parseColumnSizes } from "../../../lib/parquet/sizes.ts";
import { assertParquet, type FileReference } from "../../../lib/table/file.ts";
import { toArray } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Workspace } from "../workspace.ts";
import { fetchFooter, footerKey } from "./contents.ts";
import type { Slice } from "./slice.ts";
import { openParquet } from "./slices.ts";

/** Of a data file in an object store, only the footer is fetched. */
export async function columnSizes(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<ColumnSizes> {
  const { caches } = workspace.facilities;
  const key = footerKey(layout, file);
  const known = caches.columnSizes.get(key);
  if (known) return known;
  assertParquet(file);
  const bytes =
    (await fetchFooter(workspace, layout, file)) ??
    (await readLocalFooterBytes(await openParquet(workspace, layout, file)));
  const sizes = parseColumnSizes(bytes);
  if (!sizes) throw new Error(`${file.path} does not end in a whole Parquet footer`);
  caches.columnSizes.set(key, sizes);
  return sizes;
}

/** The stored bytes of each field, in the row groups that hold rows of the slice. */
export async function bytesOfFields(
  workspace: Workspace,
  layout: Layout,
  { file, keep, positions }: Slice,
  fields: readonly Field[],
): Promise<number[]> {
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
