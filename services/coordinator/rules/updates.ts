import { and, column, compare, literal, or, TRUE } from "../../../lib/expression/build.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import type { Amendment } from "../../../lib/table/change.ts";
import type { DataFile, FileChange, NewFile } from "../../../lib/table/file.ts";
import type { Advance, Step } from "../../../lib/table/format.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { definitionConflict } from "./definition.ts";
import { holds, type Requirement, type Update } from "./transaction.ts";
import { advancing, BARRIERS, epochIn, generationIn, removing } from "./writer-property.ts";

/** What updates come to in the version after one snapshot. */
export interface Effect {
  readonly amendment: Amendment;
  /** The files whose rows they may change. */
  readonly changes: readonly FileChange[];
  /** The files that they bring into the table, or back. */
  readonly paths: readonly string[];
}

const NO_EFFECT: Effect = { amendment: {}, changes: [], paths: [] };

export function effectOf(updates: readonly Update[], head: Snapshot): Effect {
  return updates.reduce((all: Effect, update) => {
    const { amendment = {}, changes = [], paths = [] } = effectOfOne(update, head);
    const alterations = [...(all.amendment.alterations ?? []), ...(amendment.alterations ?? [])];
    const appVersions = [...(all.amendment.appVersions ?? []), ...(amendment.appVersions ?? [])];
    return {
      amendment: { ...all.amendment, ...amendment, alterations, appVersions },
      changes: [...all.changes, ...changes],
      paths: [...all.paths, ...paths],
    };
  }, NO_EFFECT);
}

function effectOfOne(update: Update, head: Snapshot): Partial<Effect> {
  switch (update.kind) {
    case "alter":
      return { amendment: { alterations: update.alterations } };
    case "writer": {
      const { writer, position } = update;
      return { amendment: position ? advancing(head, writer, position) : removing(head, writer) };
    }
    case "app-version":
      return update.version > (head.appVersion?.(update.appId) ?? -1n)
        ? { amendment: { appVersions: [update] } }
        : {};
    case "restore": {
      const changes = changesBetween(head, update.target);
      const paths = changes.flatMap(({ after }) => (after ? pathsOf(after) : []));
      return { amendment: { restore: update.target }, changes, paths };
    }
    case "equality-deletes": {
      const changes = head.files.select(coverOfKeys(update.keys, update.files)).map((file) => ({
        before: file,
        after: file,
      }));
      if (changes.length === 0) return {};
      const fieldIds = update.keys.map(({ id }) => id);
      const equalityDeletes = update.files.map(({ partition: _, ...file }) => ({ ...file, fieldIds }));
      return { amendment: { equalityDeletes }, changes, paths: update.files.map(({ path }) => path) };
    }
    case "catalog":
      return { changes: update.changes, paths: update.files.map(({ path }) => path) };
    case "scrub":
      return { amendment: { scrubs: true } };
    case "reserve":
      return {};
  }
}

export function areMet(
  requirements: readonly Requirement[],
  at: { head: Snapshot; barriers: number },
): boolean {
  const { head, barriers } = at;
  return requirements.every((required) => {
    if (required.kind === "head") return head === required.snapshot;
    if (required.kind === "property") return head.properties[required.key] === required.value;
    if (required.kind === "barriers") return barriers === required.count;
    // A later generation of the name replaces the entry by which this one's epochs are recognized.
    const { writer, epoch, generation } = required;
    return epochIn(head, writer) < epoch && generationIn(head, writer.name) === generation;
  });
}

export function changesBetween(from: Snapshot, to: Snapshot): FileChange[] {
  const changes: FileChange[] = [];
  for (const after of to.files.values())
    if (!holds(from, after)) changes.push({ before: from.files.get(after.path), after });
  for (const before of from.files.values()) if (!to.files.get(before.path)) changes.push({ before });
  return changes;
}

/** A file's own path, and those of its deletes. */
export function pathsOf({ path, deletes }: DataFile): string[] {
  return [path, ...deletes.flatMap((each) => ("path" in each ? each.path : []))];
}

/** True for every row that has one of the keys, going by the bounds of the files of keys. */
export function coverOfKeys(keys: readonly Field[], keyFiles: readonly NewFile[]): Expression {
  const boundsOf = ({ columns }: NewFile) =>
    keys.flatMap((key) => {
      // The table may store such a key in another form, which its bounds do not cover.
      if (key.emptyIsNull || key.isPadded) return [];
      const { min, max } = columns.get(key.id) ?? {};
      return [
        min === undefined ? TRUE : compare(column([key]), ">=", literal(min, key.type)),
        max === undefined ? TRUE : compare(column([key]), "<=", literal(max, key.type)),
      ];
    });
  return or(keyFiles.map((file) => and(boundsOf(file))));
}

/** A table that takes no commit needs no barrier of a writer's, and it is a change of definition that makes it so. */
export function isBarrier(from: Snapshot, { snapshot, steps }: Advance): boolean {
  const operations: string[] = Object.values(BARRIERS);
  const crosses = ({ commit, snapshot: later }: Step): unknown =>
    definitionConflict(from, later) ??
    commit.restored ??
    commit.record?.members.some(({ operation }) => operations.includes(operation));
  return !steps || definitionConflict(from, snapshot) !== undefined || steps.some(crosses);
}
