import { groupBy } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import { difference, intersection, union } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { columnName, perIndex } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import { readPlaces } from "./places.ts";
import type { Slice } from "./slice.ts";
import { readSlices } from "./slices.ts";

// However many slices there are of one file, it is read once.

/** For each file, one slice that has every row of any of its slices. */
export function mergeSlices(slices: readonly Slice[]): Slice[] {
  return [...groupBy(slices, ({ file }) => file.path).values()].map((same) => same.reduce(either));
}

function either(left: Slice, right: Slice): Slice {
  if (left.keep === "only" && right.keep === "except") return either(right, left);
  const combine = left.keep === "only" ? union : right.keep === "only" ? difference : intersection;
  return { file: left.file, keep: left.keep, positions: combine(left.positions, right.positions) };
}

/** As `readSlices`, without `_row_version`, for slices of which many may pick a few rows from one file. */
export async function readMerged(
  workspace: Workspace,
  layout: Layout,
  slices: readonly Slice[],
  fields: readonly Field[] = layout.fields,
): Promise<string> {
  const numbered = slices.map((slice, index) => ({ ...slice, index }));
  const picked = numbered.filter(({ keep }) => keep === "only");
  const merged = mergeSlices(picked);
  const columns = ["_position", "_row_id", ...fields.map(columnName)].join(", ");
  if (merged.length === picked.length)
    return `(SELECT _slice, ${columns} FROM ${await readSlices(workspace, layout, slices, fields)})`;

  const files = new Map(merged.map(({ file }, index) => [file.path, index]));
  const places = await readPlaces(
    workspace,
    picked.map(({ positions }) => positions),
  );
  const of = (numberOf: (slice: (typeof picked)[number]) => number) =>
    perIndex("(_place >> 32)", picked, numberOf);
  const branches = [
    `SELECT _picker AS _slice, ${columns} FROM ${await readSlices(workspace, layout, merged, fields)} JOIN (
      SELECT ${of(({ index }) => index)} AS _picker, ${of(({ file }) => present(files.get(file.path), "a file"))} AS _file,
        _place & 4294967295 AS _picked FROM ${places}
    ) ON _slice = _file AND _position = _picked`,
  ];
  const whole = numbered.filter(({ keep }) => keep === "except");
  if (whole.length > 0) {
    const from = await readSlices(workspace, layout, whole, fields);
    branches.push(`SELECT ${perIndex("_slice", whole, ({ index }) => index)}, ${columns} FROM ${from}`);
  }
  return `(${branches.join(" UNION ALL ")})`;
}
