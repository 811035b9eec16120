import { holdsShreddedNumbers } from "../../../lib/parquet/variant.ts";
import { holdsVariant } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Numbers } from "../../../lib/variant/identity.ts";
import type { Workspace } from "../workspace.ts";
import { contentsOf } from "./contents.ts";
import type { Image } from "./images.ts";

/**
 * How the numbers in variants compare between the rows that a commit removed and those that it added.
 * A writer that shreds turns 1 into 1.00 in a row that it merely carries over. Lakegate never shreds.
 */
export async function numbersAcross(
  workspace: Workspace,
  layout: Layout,
  images: readonly Image[],
): Promise<Numbers> {
  if (!layout.fields.some(({ type }) => holdsVariant(type))) return "form";
  for (const { file } of images.filter(({ weight }) => weight > 0)) {
    if ((await contentsOf(workspace, layout, file))?.columns.some((column) => holdsShreddedNumbers(column)))
      return "amount";
  }
  return "form";
}
