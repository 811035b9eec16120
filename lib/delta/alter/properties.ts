import { LakegateError, unsupported } from "../../errors.ts";
import {
  CONSTRAINT_PREFIX,
  isTrue,
  MAPPING_MODE,
  ROW_ID_COLUMN,
  ROW_VERSION_COLUMN,
  SOLE_WRITER,
} from "../protocol/properties.ts";
import { SOLE_WRITER_FEATURE } from "../protocol/protocol.ts";
import { enableMapping } from "../schema/column-mapping.ts";
import type { Draft } from "./draft.ts";
import { checkProperties } from "./new-properties.ts";

/** Properties that record the table's state. Unsetting one would corrupt it. */
const MANAGED =
  /^delta\.(columnmapping\.maxcolumnid|rowtracking|incommittimestampenablement|redirect|feature\.)/;

/** Null removes the property. */
export function setProperty(draft: Draft, key: string, value: string | null): void {
  const folded = key.toLowerCase();
  if (key === "") throw new LakegateError("BAD_REQUEST", "a property needs a name");
  if (folded.startsWith(CONSTRAINT_PREFIX)) {
    throw new LakegateError("BAD_REQUEST", `${key} is a constraint: add or drop it as one`);
  }
  if (/^delta\.min(reader|writer)version$/.test(folded)) {
    const detail = `${key} follows from the table's features: set delta.feature.NAME=supported instead`;
    throw new LakegateError("BAD_REQUEST", detail);
  }
  if (value === null) removeProperty(draft, key);
  else putProperty(draft, key, value);
  if (key !== SOLE_WRITER) return;
  // Unlike Delta's own features, this one ends with its property.
  const [from, to] = isTrue(value ?? undefined) ? [draft.ended, draft.needed] : [draft.needed, draft.ended];
  from.delete(SOLE_WRITER_FEATURE);
  to.add(SOLE_WRITER_FEATURE);
}

/** Null drops the constraint. */
export function setConstraint(draft: Draft, name: string, sql: string | null): void {
  const [stored] = spellings(draft, CONSTRAINT_PREFIX + name);
  if (sql === null) {
    if (!stored) throw new LakegateError("BAD_REQUEST", `the table has no constraint ${name}`);
    draft.properties.delete(stored);
  } else if (!stored) {
    putProperty(draft, CONSTRAINT_PREFIX + name, sql);
  } else if (draft.properties.get(stored) !== sql) {
    throw new LakegateError("BAD_REQUEST", `the table has a constraint ${name} already`);
  }
}

function putProperty(draft: Draft, key: string, value: string): void {
  const { properties, features } = checkProperties({ [key]: value });
  for (const [name, text] of Object.entries(properties)) {
    if (name === MAPPING_MODE) {
      changeMapping(draft, text);
      continue;
    }
    for (const other of spellings(draft, name)) if (other !== name) draft.properties.delete(other);
    draft.properties.set(name, text);
  }
  for (const feature of features) draft.needed.add(feature);
  if (features.has("rowTracking")) nameLineageColumns(draft);
}

function removeProperty(draft: Draft, key: string): void {
  const folded = key.toLowerCase();
  if (MANAGED.test(folded)) throw new LakegateError("BAD_REQUEST", `${key} cannot be removed`);
  if (folded === MAPPING_MODE.toLowerCase()) changeMapping(draft, "none");
  for (const stored of spellings(draft, key)) draft.properties.delete(stored);
}

/** The stored keys that mean this one. Only Delta's own ignore case. */
function spellings({ properties }: Draft, key: string): string[] {
  const fold = (text: string): string => (/^delta\./i.test(text) ? text.toLowerCase() : text);
  return [...properties.keys()].filter((stored) => fold(stored) === fold(key));
}

/** Any other change would need every file rewritten. */
function changeMapping(draft: Draft, mode: string): void {
  if (mode === draft.mappingMode) return;
  if (draft.mappingMode !== "none" || mode !== "name") {
    throw unsupported("columnMapping", `cannot change from ${draft.mappingMode} to ${mode}`);
  }
  enableMapping(draft);
}

function nameLineageColumns({ properties, environment }: Draft): void {
  if (!properties.has(ROW_ID_COLUMN)) properties.set(ROW_ID_COLUMN, `_row-id-col-${environment.uuid()}`);
  if (!properties.has(ROW_VERSION_COLUMN)) {
    properties.set(ROW_VERSION_COLUMN, `_row-commit-version-col-${environment.uuid()}`);
  }
}
