import { Map as PersistentMap } from "immutable";
import { isFloating, type PrimitiveType } from "../../table/schema.ts";
import { compareScalars, type Scalar } from "../../table/value.ts";
import { contentOf, type Entry, entryKey, isVector, partitionIdOf } from "../manifest/entry.ts";
import { readMetrics } from "../manifest/metrics.ts";
import { EQUALITY_DELETES, FILE_PATH_FIELD_ID, valueFor } from "../manifest/records.ts";
import { corrupt } from "../metadata/lookup.ts";
import { isUnpartitioned } from "../metadata/partition-spec.ts";
import type { TablePaths } from "../metadata/paths.ts";

export const EVERY_PARTITION = "*";

type Groups = PersistentMap<string, readonly Entry[]>;
export type FieldTypes = ReadonlyMap<number, PrimitiveType>;

/** The one data file that a vector or position-delete file is about, if metadata says so. */
export function targetOf(deletes: Entry, paths: TablePaths): string | undefined {
  if (contentOf(deletes) === EQUALITY_DELETES) return undefined;
  const { referenced_data_file: uri, lower_bounds: lowers, upper_bounds: uppers } = deletes.file;
  if (uri) return paths.pathOf(uri);
  if (isVector(deletes)) throw corrupt(`a deletion vector in ${deletes.path} names no data file`);
  const lower = valueFor(lowers, FILE_PATH_FIELD_ID);
  return lower && valueFor(uppers, FILE_PATH_FIELD_ID)?.equals(lower)
    ? paths.pathOf(String(lower))
    : undefined;
}

export function scopeOf(deletes: Entry): string {
  const isGlobal = contentOf(deletes) === EQUALITY_DELETES && isUnpartitioned(deletes.spec.json);
  return isGlobal ? EVERY_PARTITION : partitionIdOf(deletes);
}

/** The live delete files and vectors of a snapshot. Immutable; a change costs its own size. */
export class DeleteIndex {
  static readonly EMPTY = new DeleteIndex(PersistentMap(), PersistentMap());

  /** By the path of the one data file that they are about. */
  readonly scoped: Groups;
  /** The rest, by partition. */
  readonly shared: Groups;

  private constructor(scoped: Groups, shared: Groups) {
    this.scoped = scoped;
    this.shared = shared;
  }

  /** Also gives the data files that the changed deletes name, and those deletes that name none. */
  with(removed: readonly Entry[], added: readonly Entry[], paths: TablePaths) {
    let { scoped, shared } = this;
    const targets = new Set<string>();
    const unscoped: Entry[] = [];
    const edit = (deletes: Entry, change: (group: readonly Entry[]) => readonly Entry[]): void => {
      const target = targetOf(deletes, paths);
      const key = target ?? scopeOf(deletes);
      const groups = target === undefined ? shared : scoped;
      const group = change(groups.get(key) ?? []);
      const edited = group.length > 0 ? groups.set(key, group) : groups.delete(key);
      if (target === undefined) unscoped.push(deletes);
      else targets.add(target);
      if (target === undefined) shared = edited;
      else scoped = edited;
    };
    for (const gone of removed)
      edit(gone, (group) => group.filter((each) => entryKey(each) !== entryKey(gone)));
    for (const deletes of added) edit(deletes, (group) => [...group, deletes]);
    return { index: new DeleteIndex(scoped, shared), targets, unscoped };
  }

  /** The deletes that a reader must apply to a data file. */
  applyingTo(data: Entry, types: FieldTypes): Entry[] {
    const own = (this.scoped.get(data.path) ?? []).filter(
      (each) => each.sequenceNumber >= data.sequenceNumber,
    );
    const shared = this.shared.isEmpty()
      ? []
      : [partitionIdOf(data), EVERY_PARTITION]
          .flatMap((scope) => this.shared.get(scope) ?? [])
          .filter((deletes) => sharedApplies(deletes, data, types));
    const vectors = own.filter(isVector);
    if (vectors.length > 1) throw corrupt(`${data.path} has ${vectors.length} deletion vectors`);
    if (vectors.length === 0) return [...own, ...shared];
    // A vector holds every position that was deleted before it.
    return [...vectors, ...shared.filter((deletes) => contentOf(deletes) === EQUALITY_DELETES)];
  }
}

function sharedApplies(deletes: Entry, data: Entry, types: FieldTypes): boolean {
  if (contentOf(deletes) === EQUALITY_DELETES) {
    return (
      deletes.sequenceNumber > data.sequenceNumber &&
      (deletes.file.equality_ids ?? []).every((id) => keysMayMeet(deletes, data, Number(id), types))
    );
  }
  const { min, max } = readMetrics(deletes.file, FILE_PATH_FIELD_ID, { kind: "string" });
  const uri = data.file.file_path;
  return deletes.sequenceNumber >= data.sequenceNumber && !isBelow(uri, min) && !isBelow(max, uri);
}

function keysMayMeet(deletes: Entry, data: Entry, fieldId: number, types: FieldTypes): boolean {
  const type = types.get(fieldId);
  if (!type || isFloating(type)) return true;
  const keys = readMetrics(deletes.file, fieldId, type);
  const rows = readMetrics(data.file, fieldId, type);
  if (keys.nullCount !== 0 && rows.nullCount !== 0) return true;
  return !isBelow(keys.max, rows.min) && !isBelow(rows.max, keys.min);
}

export function isBelow(left: Scalar | undefined, right: Scalar | undefined): boolean {
  return left !== undefined && right !== undefined && compareScalars(left, right) < 0;
}
