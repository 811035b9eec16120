import type { Environment } from "../../environment.ts";
import type { TableChange } from "../../table/change.ts";
import type { FileChange } from "../../table/file.ts";
import type { Proposal } from "../catalog/catalog.ts";
import { ancestry, findSnapshot } from "../metadata/lookup.ts";
import { primitiveTypes } from "../metadata/schema.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { type Contents, changeContents } from "../snapshot/contents.ts";
import type { IcebergSnapshot } from "../snapshot/snapshot.ts";
import { operationOf, RECORD_KEY, summaryMetrics } from "../snapshot/summary.ts";
import { applyUpdates } from "../update/apply.ts";
import { nameMappingUpdates } from "../update/new-table.ts";
import type { TableRequirement, TableUpdate } from "../update/request.ts";
import { encodeArchive } from "./archive.ts";
import { entryEditsOf, globalSpecId } from "./entry-edits.ts";
import { expiredSnapshots } from "./expiry.ts";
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
  const { paths, schema } = base.definition;
  const setup = [...paths.relocation, ...nameMappingUpdates(base.state.metadata, schema.fields)];
  if (change.equalityDeletes?.length && globalSpecId(base.state.metadata) === undefined) {
    const specIds = base.state.metadata["partition-specs"].map((spec) => spec["spec-id"]);
    setup.push({ action: "add-spec", spec: { "spec-id": Math.max(...specIds) + 1, fields: [] } });
  }
  const metadata = applyUpdates(base.state.metadata, setup, nowMs);
  const identity = {
    snapshotId: newSnapshotId(metadata, environment),
    sequenceNumber: metadata["last-sequence-number"] + 1n,
  };
  const edits = entryEditsOf(base, metadata, change, identity);
  const parent = base.contents.manifests;
  const encoded = encodeSnapshot({ metadata, paths, identity, edits, parent }, environment);
  const types = primitiveTypes(metadata.schemas);
  const { contents, changes } = changeContents(base.contents, encoded.manifests, { paths, types });
  const summary = {
    operation: operationOf(edits, change.dataChange),
    ...summaryMetrics(edits, contents.totals),
    "engine-name": "Lakegate",
    [RECORD_KEY]: JSON.stringify(change.record),
  };
  const snapshot = { ...encoded.snapshot, summary };
  const expiry = planExpiry(metadata, nowMs);
  const publishing = [...advanceMain(metadata, snapshot), ...expiry.updates];
  const proposal = {
    requirements: requirementsOf(base.state.metadata, expiry.updates.length > 0),
    updates: [...setup, ...publishing],
    metadata: applyUpdates(metadata, publishing, nowMs),
  };
  return { proposal, objects: [...encoded.objects, ...expiry.objects], snapshot, contents, changes };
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

export function planExpiry(
  metadata: TableMetadata,
  nowMs: number,
): { updates: TableUpdate[]; objects: NewObject[] } {
  const expired = expiredSnapshots(metadata, nowMs);
  if (expired.length === 0) return { updates: [], objects: [] };
  const members = new Set(expired);
  const line = ancestry(metadata, metadata["current-snapshot-id"]);
  const newest = line.findIndex((snapshot) => members.has(snapshot));
  const [child, parent] = [line[newest - 1], line[newest]];
  const archive =
    child && parent
      ? encodeArchive([...expired.filter((snapshot) => snapshot !== parent), parent], child["snapshot-id"])
      : encodeArchive(expired, undefined);
  return {
    updates: [{ action: "remove-snapshots", "snapshot-ids": expired.map((each) => each["snapshot-id"]) }],
    objects: [archive],
  };
}

/** What a REST catalog must find unchanged. Expiry was decided from every branch and tag. */
function requirementsOf(metadata: TableMetadata, expires: boolean): TableRequirement[] {
  const uuid = metadata["table-uuid"];
  const names = new Set(["main", ...(expires ? Object.keys(metadata.refs) : [])]);
  return [
    ...(uuid === undefined ? [] : [{ type: "assert-table-uuid", uuid } as const]),
    ...[...names].map((ref) => {
      const id = metadata.refs[ref]?.["snapshot-id"] ?? null;
      return { type: "assert-ref-snapshot-id", ref, "snapshot-id": id } as const;
    }),
    { type: "assert-current-schema-id", "current-schema-id": metadata["current-schema-id"] },
    { type: "assert-default-spec-id", "default-spec-id": metadata["default-spec-id"] },
    {
      type: "assert-last-assigned-partition-id",
      "last-assigned-partition-id": metadata["last-partition-id"],
    },
  ];
}
