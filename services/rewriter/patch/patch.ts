import { sumBy } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import { assemble, type Blueprint, type Donor } from "../../../lib/parquet/assemble.ts";
import { type Column, chunksOf, type RowGroup } from "../../../lib/parquet/contents.ts";
import type { NewFile } from "../../../lib/table/file.ts";
import { mixingKey, sharedPartition } from "../../../lib/table/partition.ts";
import { countOf, difference } from "../../../lib/table/positions.ts";
import { findPathById } from "../../../lib/table/schema.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { distinctFields } from "../columns.ts";
import { contentsOf } from "../read/contents.ts";
import type { Slice } from "../read/slice.ts";
import type { Workspace } from "../workspace.ts";
import { newPath } from "../write/data-files.ts";
import { dictionaryOptions } from "../write/dictionaries.ts";
import { ROW_GROUP_OPTION } from "../write/format.ts";
import { keepsPartitions, splitByPartition } from "../write/partitions.ts";
import { declarationOf, decodesAs, isRequired, type Target, targetsOf } from "./copyable.ts";
import { type Encoded, encode, fieldsOf, formOf, ordinary } from "./encode.ts";
import { type KeptGroup, planPatch } from "./plan.ts";
import { RowsAfter } from "./rows.ts";
import { statisticsAfter } from "./statistics.ts";

// A patch is a rewrite of one file that copies the column chunks which stay as they are.

/** A smaller file is quicker to write anew. */
const MIN_FILE_BYTES = 256 * 1024;

type Input = TaskInput<"rewrite">;
type Group = Blueprint["groups"][number];

interface Patching {
  readonly workspace: Workspace;
  readonly input: Input;
  readonly rows: RowsAfter;
  readonly targets: readonly Target[];
  readonly options: readonly string[];
}

/** `slice` is the rows that stay. Undefined, with nothing stored, where a patch is not safe or does not pay. */
export async function patch(workspace: Workspace, input: Input, slice: Slice): Promise<NewFile | undefined> {
  const { layout } = input;
  const { file, positions: gone } = slice;
  const partition = sharedPartition([file], layout.spec);
  const contents =
    file.sizeBytes >= MIN_FILE_BYTES && partition && (await contentsOf(workspace, layout, file));
  if (!contents) return undefined;
  const rows = new RowsAfter(workspace, input, slice);
  const form = await formOf(workspace, layout);
  const targets = targetsOf(layout, file, contents, fieldsOf(layout), form.columns);
  const change = { gone, updated: await rows.updated(), changedIds: rows.changedIds ?? new Set<number>() };
  // A rebase by value may have found a row's equal in another place.
  if (countOf(difference(change.updated, gone)) > 0) return undefined;
  const plan = planPatch(layout, contents, targets, change);
  if (!plan || !(await stayInPartition(workspace, input, rows, slice))) return undefined;
  const oldCount = sumBy(contents.groups, ({ rowCount }) => rowCount);
  const newCount = await rows.countNew(change.updated);
  // A patch is one file, so it takes in no more rows than it had.
  if (newCount > oldCount) return undefined;

  const patching = {
    workspace,
    input,
    rows,
    targets,
    options: await dictionaryOptions(workspace, layout, file),
  };
  const donor = { sizeBytes: file.sizeBytes, read: await workspace.rangesOf(layout.location, file.path) };
  const groups: Group[] = [];
  for (const kept of plan.kept) {
    const group = await keptGroup(patching, donor, kept);
    if (!group) return undefined;
    groups.push(group);
  }
  const rowCount = oldCount - countOf(gone) + newCount;
  const restCount = rowCount - sumBy(groups, (group) => group.rowCount);
  if (restCount > 0) {
    const query = await rows.within(plan.rewritten, storedOrdinary(patching, targets), true);
    const rest = await encodeExactly(patching, targets, query, restCount, {
      options: [ROW_GROUP_OPTION],
    });
    if (!rest) return undefined;
    const first = plan.rewritten[0]?.from ?? oldCount;
    const place = plan.kept.filter(({ group }) => group.start < first).length;
    groups.splice(
      place,
      0,
      ...rest.contents.groups.map((group) => taken(rest.donor, group, rest.contents.columns)),
    );
  }

  const blueprint = { model: form.footer, columns: targets.map(declarationOf), groups, keepsIndexes: true };
  const { pieces, sizeBytes, footer } = await assemble(blueprint);
  const columns = await statisticsAfter(workspace, layout, footer, (fields) =>
    rows.within([{ from: 0, to: oldCount }], fields, true),
  );
  const path = newPath(workspace, layout, partition, ".parquet");
  await workspace.storePieces(layout.location, file.path, pieces, path);
  return { path, sizeBytes, rowCount, partition, columns };
}

async function stayInPartition(
  workspace: Workspace,
  input: Input,
  rows: RowsAfter,
  { file }: Slice,
): Promise<boolean> {
  const { layout, sourceFiles } = input;
  const sources = distinctFields(
    layout.spec.fields.flatMap(({ sourceId }) => findPathById(layout.fields, sourceId)?.slice(0, 1) ?? []),
  );
  if (sources.length === 0 || keepsPartitions(input)) return true;
  // Rows that came from elsewhere, or moved, may spell the partition otherwise.
  if (sourceFiles) return false;
  const { partitions } = await splitByPartition(workspace, layout, await rows.newRows(sources), undefined);
  return partitions.every((partition) => mixingKey(partition) === mixingKey(file.partition));
}

async function keptGroup(
  patching: Patching,
  donor: Donor,
  { group, encoded }: KeptGroup,
): Promise<Group | undefined> {
  const { start, rowCount } = group;
  let fresh: Encoded | undefined;
  if (encoded.length > 0) {
    const query = await patching.rows.within(
      [{ from: start, to: start + rowCount }],
      storedOrdinary(patching, encoded),
      false,
    );
    const options = [`ROW_GROUP_SIZE ${rowCount}`, "PRESERVE_ORDER true"];
    fresh = await encodeExactly(patching, encoded, query, rowCount, { options, orderBy: "_position" });
    if (fresh?.contents.groups.length !== 1) return undefined;
  }
  const chunks = patching.targets.flatMap((target) => {
    const column = fresh?.contents.columns[encoded.indexOf(target)];
    return fresh && column
      ? taken(fresh.donor, fresh.contents.groups[0] as RowGroup, [column]).chunks
      : taken(donor, group, [present(target.old, "a column to copy")]).chunks;
  });
  return { rowCount, chunks };
}

/** Undefined unless all the rows came out, in chunks that fit the new file. A NULL in a required column does not. */
async function encodeExactly(
  { workspace, input, options }: Patching,
  targets: readonly Target[],
  query: string,
  rowCount: number,
  settings: { options: readonly string[]; orderBy?: string },
): Promise<Encoded | undefined> {
  const required = targets.filter(isRequired).map(({ field }) => field);
  const encodeFitting = async (rows: string): Promise<Encoded | undefined> => {
    const encoded = await encode(workspace, input.layout, rows, {
      ...settings,
      fields: targets.map(({ field }) => field),
      required,
      options: [...options, ...settings.options],
    });
    const fits = targets.every((target, at) =>
      decodesAs(present(encoded.contents.columns[at], "a column").node, declarationOf(target)),
    );
    return fits ? encoded : undefined;
  };
  let encoded = await encodeFitting(query);
  // DuckDB proves nothing of a file without statistics. A table of its own has them.
  if (!encoded && required.length > 0) encoded = await encodeFitting(await workspace.table(`FROM ${query}`));
  return sumBy(encoded?.contents.groups ?? [], (group) => group.rowCount) === rowCount ? encoded : undefined;
}

function storedOrdinary({ input }: Patching, targets: readonly Target[]): Target["field"][] {
  return ordinary(
    input.layout,
    targets.map(({ field }) => field),
  );
}

function taken(donor: Donor, group: RowGroup, columns: readonly Column[]): Group {
  const chunks = columns.flatMap((column) => chunksOf(group, column));
  return { rowCount: group.rowCount, chunks: chunks.map((chunk) => ({ donor, chunk })) };
}
