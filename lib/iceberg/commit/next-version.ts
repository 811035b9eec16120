import type { Environment } from "../../environment.ts";
import { invariant } from "../../errors.ts";
import type { Amendment, FileEdits, TableChange } from "../../table/change.ts";
import type { FileChange } from "../../table/file.ts";
import type { Proposal } from "../catalog/catalog.ts";
import { currentSchema, findSnapshot } from "../metadata/lookup.ts";
import { fieldTypes } from "../metadata/schema.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { expiredSnapshots, planExpiry } from "../retention/expiry.ts";
import { restoreTag } from "../retention/guard-tags.ts";
import { type Contents, changeContents } from "../snapshot/contents.ts";
import { defineTable } from "../snapshot/definition.ts";
import { asIceberg, IcebergSnapshot } from "../snapshot/snapshot.ts";
import { operationOf, RECORD_KEY, restoreOperationOf, summaryMetrics } from "../snapshot/summary.ts";
import { applyUpdates } from "../update/apply.ts";
import { nameMappingUpdates } from "../update/new-table.ts";
import type { TableRequirement, TableUpdate } from "../update/request.ts";
import { definitionUpdates } from "./definition-edits.ts";
import { entryEditsOf, globalSpecId } from "./entry-edits.ts";
import { restoreEdits } from "./restore-edits.ts";
import { encodeSnapshot, type NewObject } from "./snapshot-files.ts";

export interface NextVersion {
  readonly proposal: Proposal;
  readonly objects: readonly NewObject[];
  readonly snapshot: SnapshotJson;
  readonly contents: Contents;
  readonly changes: readonly FileChange[];
}

/** Everything that a change to the current snapshot takes, encoded. No I/O. */
export function planNextVersion(
  base: IcebergSnapshot,
  change: TableChange,
  environment: Environment,
): NextVersion {
  const nowMs = environment.now();
  const target = change.restore && asIceberg(change.restore);
  const { setup, altered } = alter(base, change, nowMs);
  const { metadata } = altered.state;
  const { paths } = base.definition;
  // Refuses now what could not be written, or not be read once it had landed.
  altered.assertWritable({
    removesRows: target !== undefined || change.removed.length + change.masked.length > 0,
  });
  const identity = {
    snapshotId: newSnapshotId(metadata, environment),
    sequenceNumber: metadata["last-sequence-number"] + 1n,
  };
  const edits = target
    ? restoreEdits(base, target, metadata, identity.snapshotId)
    : entryEditsOf(altered, metadata, change, identity);
  const parent = base.contents.manifests;
  const encoded = encodeSnapshot({ metadata, paths, identity, edits, parent }, environment);
  const types = fieldTypes(metadata);
  const changed = changeContents(base.contents, encoded.manifests, { paths, types });
  const [contents, changes] = [changed.contents, changed.changes()];
  const summary = {
    operation: target ? restoreOperationOf(edits, changes) : operationOf(edits, change.dataChange),
    ...summaryMetrics(edits, contents.totals),
    "engine-name": "Lakegate",
    [RECORD_KEY]: JSON.stringify(change.record),
  };
  const snapshot = { ...encoded.snapshot, summary };
  const tagging =
    target && edits.added.length > 0 ? restoreTag(metadata, target.json, identity.sequenceNumber) : [];
  const publishing = [...advanceMain(metadata, snapshot), ...tagging];
  // A restore takes no expiry along, which could remove the snapshot that it tags.
  const expired = target ? [] : expiredSnapshots(metadata, nowMs);
  const expiry = planExpiry(applyUpdates(metadata, publishing, nowMs), expired, nowMs);
  const updates = [...setup, ...publishing, ...expiry.updates];
  const proposal = {
    requirements: requirementsOf(base.state.metadata, updates),
    updates,
    metadata: expiry.metadata,
  };
  return { proposal, objects: [...encoded.objects, ...expiry.objects], snapshot, contents, changes };
}

/** The table as it is just before the new snapshot, and the updates that make it so. */
export function alter(
  base: IcebergSnapshot,
  change: Amendment & Partial<FileEdits>,
  nowMs: number,
): { setup: TableUpdate[]; altered: IcebergSnapshot } {
  const target = change.restore && asIceberg(change.restore);
  const setup = setupUpdates(base, change, target);
  const metadata = applyUpdates(base.state.metadata, setup, nowMs);
  const definition = defineTable(
    base.definition.paths.root,
    metadata,
    currentSchema(metadata),
    base.definition,
  );
  const state = { metadata, metadataLocation: undefined };
  return {
    setup,
    altered: new IcebergSnapshot(state, base.json, definition, target?.contents ?? base.contents),
  };
}

function setupUpdates(
  base: IcebergSnapshot,
  change: Amendment & Partial<FileEdits>,
  target?: IcebergSnapshot,
): TableUpdate[] {
  const { metadata } = base.state;
  const { paths, schema } = base.definition;
  const setup = [...paths.relocation, ...nameMappingUpdates(metadata, schema.fields)];
  if (change.equalityDeletes?.length && globalSpecId(metadata) === undefined) {
    const specIds = metadata["partition-specs"].map((spec) => spec["spec-id"]);
    setup.push({ action: "add-spec", spec: { "spec-id": Math.max(...specIds) + 1, fields: [] } });
  }
  const { added = [], removed = [], masked = [], equalityDeletes = [], alterations = [] } = change;
  const editCount = added.length + removed.length + masked.length + equalityDeletes.length;
  invariant(!target || editCount === 0, "a restore comes without file edits");
  return [
    ...setup,
    ...definitionUpdates(applyUpdates(metadata, setup, 0), target?.definition.schema, alterations),
  ];
}

function newSnapshotId(metadata: TableMetadata, environment: Environment): bigint {
  const bits = BigInt(`0x${environment.uuid().replaceAll("-", "")}`);
  let id = BigInt.asUintN(63, (bits >> 64n) ^ bits);
  while (id === 0n || findSnapshot(metadata, id)) id = BigInt.asUintN(63, id + 1n);
  return id;
}

/** `main` keeps its retention settings. */
export function advanceMain({ refs }: TableMetadata, snapshot: SnapshotJson): TableUpdate[] {
  const reference = { ...refs.main, type: "branch", "snapshot-id": snapshot["snapshot-id"] } as const;
  return [
    { action: "add-snapshot", snapshot },
    { action: "set-snapshot-ref", "ref-name": "main", ...reference },
  ];
}

/** What a REST catalog must find unchanged. Expiry was decided from every branch and tag. */
export function requirementsOf(metadata: TableMetadata, updates: readonly TableUpdate[]): TableRequirement[] {
  const expires = updates.some(({ action }) => action === "remove-snapshots");
  const uuid = metadata["table-uuid"];
  const names = new Set(["main", ...(expires ? Object.keys(metadata.refs) : [])]);
  return [
    ...(uuid === undefined ? [] : [{ type: "assert-table-uuid", uuid } as const]),
    ...[...names].map((ref) => {
      const id = metadata.refs[ref]?.["snapshot-id"] ?? null;
      return { type: "assert-ref-snapshot-id", ref, "snapshot-id": id } as const;
    }),
    { type: "assert-current-schema-id", "current-schema-id": metadata["current-schema-id"] },
    { type: "assert-last-assigned-field-id", "last-assigned-field-id": metadata["last-column-id"] },
    { type: "assert-default-spec-id", "default-spec-id": metadata["default-spec-id"] },
    {
      type: "assert-last-assigned-partition-id",
      "last-assigned-partition-id": metadata["last-partition-id"],
    },
  ];
}
