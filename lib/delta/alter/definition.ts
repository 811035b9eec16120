import { isDeepStrictEqual } from "node:util";
import type { Environment } from "../../environment.ts";
import { present } from "../../errors.ts";
import type { Alteration } from "../../table/alteration.ts";
import type { Amendment, FileEdits } from "../../table/change.ts";
import { changedMarks, setMarks } from "../commit/identity-marks.ts";
import { restoredMetadata } from "../commit/restore.ts";
import type { Action, Metadata } from "../log/actions.ts";
import { IN_COMMIT_TIMESTAMPS, isTrue, MAPPING_MODE, STATISTICS_COLUMNS } from "../protocol/properties.ts";
import { changedProtocol } from "../protocol/protocol.ts";
import { setRedirect } from "../protocol/redirect.ts";
import { withDeclaredTypes, withStoredTypes } from "../schema/char-types.ts";
import { Rules } from "../snapshot/rules.ts";
import { asDelta, type DeltaSnapshot } from "../snapshot/snapshot.ts";
import { CLUSTERING_DOMAIN, clusteringColumns } from "../statistics/columns.ts";
import { addColumn, dropColumn, renameColumn, setComment } from "./columns.ts";
import { Draft, propertiesOf } from "./draft.ts";
import { checkColumnNames } from "./new-table.ts";
import { setConstraint, setProperty } from "./properties.ts";
import { widenColumn } from "./widening.ts";

const ENABLEMENT_VERSION = "delta.inCommitTimestampEnablementVersion";
const ENABLEMENT_TIMESTAMP = "delta.inCommitTimestampEnablementTimestamp";

/** The protocol and metadata of a new version. */
export interface Definition {
  /** Only for what differs from the version before. */
  readonly actions: readonly Action[];
  readonly rules: Rules;
}

/** Applies a restore, then the alterations. `inCommitTimestamp` is the one that the version has, if it has any. */
export function nextDefinition(
  base: DeltaSnapshot,
  change: Amendment & Partial<FileEdits>,
  inCommitTimestamp: number,
  environment: Environment,
): Definition {
  const { alterations = [], restore } = change;
  const marks = changedMarks(base, change);
  if (alterations.length === 0 && !restore && marks.size === 0) return { actions: [], rules: base.rules };
  const before = present(base.state.metadata, "metadata");
  const clustering = base.state.domains.get(CLUSTERING_DOMAIN);
  const start = restore ? restoredMetadata(base, asDelta(restore)) : before;
  const altersColumns = alterations.some(({ kind }) => kind.endsWith("-column"));
  const drafted = altersColumns ? withDeclaredTypes(start) : start;
  const draft = new Draft(base.layout.location, drafted, clusteringColumns(clustering), environment);
  // A change to other people's properties tidies nothing, so that one to lakegate.2pc aborts no transaction.
  const mayTidy =
    restore !== undefined ||
    alterations.some((each) =>
      each.kind === "property" ? /^delta\./i.test(each.key) : each.kind !== "take-identity",
    );
  // Without its feature the property means nothing, and must not come to life through an upgrade.
  if (mayTidy && !base.rules.features.has("columnMapping") && draft.mappingMode !== "none") {
    draft.properties.delete(MAPPING_MODE);
  }
  setMarks(draft, marks, base.rules.features.has("columnMapping"));
  for (const alteration of alterations) apply(draft, alteration);

  const protocol = changedProtocol(present(base.state.protocol, "a protocol"), draft.needed, draft.ended);
  if (mayTidy) recordEnablement(draft, base, inCommitTimestamp);
  const metaData = altersColumns ? withStoredTypes(draft.toMetadata()) : draft.toMetadata();
  const rules = new Rules(base.layout.location, protocol, metaData, clustering);
  if (rules.refusal && !base.rules.refusal) throw rules.refusal();
  if (!restore && rules.metadataKey !== base.metadataKey) checkNames(base, rules);
  const actions = [
    ...(protocol === base.state.protocol ? [] : [{ protocol }]),
    ...(isSameMetadata(before, metaData) ? [] : [{ metaData }]),
  ];
  return { actions, rules };
}

function apply(draft: Draft, alteration: Alteration): void {
  switch (alteration.kind) {
    case "add-column":
      addColumn(draft, alteration.parent, alteration.field, alteration.seed);
      break;
    case "rename-column":
      renameColumn(draft, alteration.path, alteration.name);
      break;
    case "drop-column":
      dropColumn(draft, alteration.path);
      break;
    case "widen-column":
      widenColumn(draft, alteration.path, alteration.type);
      break;
    case "comment":
      setComment(draft, alteration.path, alteration.comment);
      break;
    case "property":
      setProperty(draft, alteration.key, alteration.value);
      break;
    case "constraint":
      setConstraint(draft, alteration.name, alteration.sql);
      break;
    case "redirect":
      setRedirect(draft, alteration.redirect);
      break;
    case "take-identity":
      // It is among the marks.
      break;
    default:
      alteration satisfies never;
  }
}

/** A list that another engine left stale stops only the change that touches it. */
function checkNames(base: DeltaSnapshot, { schema, properties }: Rules): void {
  const { [STATISTICS_COLUMNS]: listed, ...others } = properties;
  checkColumnNames(schema.fields, listed === base.properties[STATISTICS_COLUMNS] ? others : properties);
}

/** Readers must know from which version on the times are in the commits. */
function recordEnablement({ properties, needed }: Draft, base: DeltaSnapshot, timestamp: number): void {
  const hasFeature = needed.has("inCommitTimestamp") || base.rules.features.has("inCommitTimestamp");
  if (!hasFeature) return;
  const isOn = isTrue(properties.get(IN_COMMIT_TIMESTAMPS));
  const wasOn = base.rules.isActive("inCommitTimestamp", IN_COMMIT_TIMESTAMPS);
  const fresh = {
    [ENABLEMENT_VERSION]: String(base.version + 1n),
    [ENABLEMENT_TIMESTAMP]: String(timestamp),
  };
  for (const [key, now] of Object.entries(fresh)) {
    const value = wasOn ? base.properties[key] : now;
    if (isOn && value !== undefined) properties.set(key, value);
    else properties.delete(key);
  }
}

function isSameMetadata(left: Metadata, right: Metadata): boolean {
  const content = (metadata: Metadata): unknown[] => [
    metadata.schemaString,
    metadata.partitionColumns,
    metadata.description ?? undefined,
    propertiesOf(metadata),
  ];
  return isDeepStrictEqual(content(left), content(right));
}
