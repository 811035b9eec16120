import { LakegateError, present, unsupported } from "../../errors.ts";
import { propertiesOf } from "../alter/draft.ts";
import { vectorId } from "../deletes/vector-descriptor.ts";
import type { Action, Add, Metadata } from "../log/actions.ts";
import { MAX_COLUMN_ID, ROW_ID_COLUMN, ROW_VERSION_COLUMN } from "../protocol/properties.ts";
import { SOLE_WRITER_FEATURE } from "../protocol/protocol.ts";
import { redirectFeature } from "../protocol/redirect.ts";
import { mappedLike } from "../schema/column-mapping.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";
import { CLUSTERING_DOMAIN } from "../statistics/columns.ts";

/** These only ever move forward: an id or a hidden column's name must never get a second meaning. */
const NEVER_REWOUND = [MAX_COLUMN_ID, ROW_ID_COLUMN, ROW_VERSION_COLUMN];

/** The definition of `target`, with what must stay as `base` has it. */
export function restoredMetadata(base: DeltaSnapshot, target: DeltaSnapshot): Metadata {
  assertRestorable(base, target);
  const metadata = present(target.state.metadata, "metadata");
  const isOurs = (key: string): boolean => key.startsWith("lakegate.");
  const configuration = Object.fromEntries([
    ...[...propertiesOf(metadata)].filter(([key]) => !isOurs(key)),
    ...Object.entries(base.properties).filter(([key]) => isOurs(key) || NEVER_REWOUND.includes(key)),
  ]);
  // A table that was replaced may have counted its columns anew.
  if (Number(target.properties[MAX_COLUMN_ID]) > Number(configuration[MAX_COLUMN_ID]))
    configuration[MAX_COLUMN_ID] = present(target.properties[MAX_COLUMN_ID], "a column id");
  const restored = { ...metadata, configuration };
  // Other engines never expect column mapping to end.
  const keepsMapping = base.rules.mappingMode !== "none" && target.rules.mappingMode === "none";
  return keepsMapping ? mappedLike(restored, present(base.state.metadata, "metadata")) : restored;
}

/** The live files that go, and the files that come back. A file whose vector differs is in both. */
export function restoredFiles(base: DeltaSnapshot, target: DeltaSnapshot): { gone: Add[]; back: Add[] } {
  const isSame = (left: Add, right: Add | undefined): boolean =>
    right !== undefined && vectorId(left.deletionVector) === vectorId(right.deletionVector);
  const [gone, back]: [Add[], Add[]] = [[], []];
  for (const { path, add } of base.state.entries.values()) {
    if (!isSame(add, target.state.entries.get(path)?.add)) gone.push(add);
  }
  for (const { path, add } of target.state.entries.values()) {
    const live = base.state.entries.get(path)?.add;
    if (isSame(add, live)) continue;
    const { baseRowId, defaultRowCommitVersion } = live?.baseRowId === undefined ? add : live;
    back.push({ ...add, path: live?.path ?? add.path, baseRowId, defaultRowCommitVersion });
  }
  return { gone, back };
}

/** The clustering names columns, so it follows the schema back. */
export function restoredClustering(base: DeltaSnapshot, target: DeltaSnapshot): Action[] {
  const [now, then] = [base, target].map(({ state }) => state.domains.get(CLUSTERING_DOMAIN));
  const configuration = then?.configuration ?? '{"clusteringColumns":[]}';
  return now && now.configuration !== configuration ? [{ domainMetadata: { ...now, configuration } }] : [];
}

function assertRestorable(base: DeltaSnapshot, target: DeltaSnapshot): void {
  const { version, rules, redirect } = target;
  if (target.tableId !== base.tableId) {
    throw new LakegateError("TABLE_REPLACED", `version ${version} belongs to a table that has been replaced`);
  }
  if (redirect)
    throw unsupported(redirectFeature(redirect), `is in force in version ${version}: restore another`);
  const dropped = [...rules.features].find(
    (feature) => feature !== SOLE_WRITER_FEATURE && !base.rules.features.has(feature),
  );
  if (dropped) throw unsupported(dropped, `has been dropped since version ${version}, which may need it`);
  if (rules.refusal) throw rules.refusal();
}
