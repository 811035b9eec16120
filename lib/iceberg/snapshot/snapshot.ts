import { invariant, unsupported } from "../../errors.ts";
import type { FileIndex } from "../../table/file-index.ts";
import type { Ordering } from "../../table/ordering.ts";
import { findPathById } from "../../table/schema.ts";
import type { Layout, RowOperation, Snapshot } from "../../table/snapshot.ts";
import type { TableState } from "../catalog/catalog.ts";
import type { DeleteIndex } from "../deletes/delete-index.ts";
import { crowdedGroups } from "../manifest/plan.ts";
import { versionOf } from "../metadata/lookup.ts";
import { memoize } from "../metadata/memo.ts";
import { resolveSpec } from "../metadata/partition-spec.ts";
import { policyOf } from "../metadata/properties.ts";
import type { SnapshotJson } from "../metadata/shapes.ts";
import type { Contents } from "./contents.ts";
import type { IcebergFile } from "./data-file.ts";
import { type Definition, retiredFields } from "./definition.ts";
import { sortOrderOf } from "./sort-order.ts";

const equalityFieldIds = memoize((shared: DeleteIndex["shared"]) => {
  const deletes = [...shared.values()].flat();
  return new Set(deletes.flatMap((entry) => entry.file.equality_ids ?? []).map(Number));
});

export function asIceberg(snapshot: Snapshot): IcebergSnapshot {
  invariant(snapshot instanceof IcebergSnapshot, "the snapshot is of an Iceberg table");
  return snapshot;
}

export class IcebergSnapshot implements Snapshot {
  readonly tableId: string;
  readonly version: bigint;
  readonly layout: Layout;
  readonly properties: Readonly<Record<string, string>>;
  readonly constraints = [];
  readonly hasEqualityDeletes = true;
  readonly files: FileIndex<IcebergFile>;
  readonly metadataLocation: string | undefined;
  readonly protocolKey: string;
  readonly metadataKey: string;

  /** The table metadata in which this snapshot was found. It need not be the current snapshot there. */
  readonly state: TableState;
  /** Undefined while the table has no snapshot. */
  readonly json: SnapshotJson | undefined;
  readonly definition: Definition;
  readonly contents: Contents;

  constructor(state: TableState, json: SnapshotJson | undefined, definition: Definition, contents: Contents) {
    const { metadata } = state;
    const retired = retiredFields(definition, equalityFieldIds(contents.deletes.shared));
    this.tableId = metadata["table-uuid"] ?? metadata.location;
    this.version = versionOf(json);
    this.layout = retired.length > 0 ? { ...definition.layout, retiredFields: retired } : definition.layout;
    this.properties = metadata.properties;
    this.files = contents.files;
    this.protocolKey = String(metadata["format-version"]);
    this.metadataKey = definition.metadataKey;
    this.state = state;
    this.json = json;
    this.definition = definition;
    this.contents = contents;
    this.metadataLocation = this.isCurrent ? state.metadataLocation : undefined;
  }

  /** Whether a reader of its table metadata sees this snapshot, under this schema. */
  get isCurrent(): boolean {
    const { metadata } = this.state;
    return (
      this.json?.["snapshot-id"] === metadata["current-snapshot-id"] &&
      this.definition.schema["schema-id"] === metadata["current-schema-id"]
    );
  }

  get lastFieldId(): number {
    return this.state.metadata["last-column-id"];
  }

  get features(): string[] {
    const { totals } = this.contents;
    return [
      `format-version-${this.protocolKey}`,
      ...(this.layout.lineage ? ["row-lineage"] : []),
      ...(totals.dvs > 0n ? ["deletion-vectors"] : []),
      ...(totals["position-delete-files"] > 0n ? ["position-deletes"] : []),
      ...(totals["equality-delete-files"] > 0n ? ["equality-deletes"] : []),
    ];
  }

  ordering(): Ordering | undefined {
    return sortOrderOf(this.state.metadata, this.layout.fields, this.files);
  }

  isMetadataScattered(): boolean {
    return crowdedGroups(this.state.metadata, this.contents.manifests).length > 0;
  }

  policy(operation: RowOperation): ReturnType<Snapshot["policy"]> {
    return policyOf(this.properties, operation);
  }

  assertWritable({ removesRows }: { readonly removesRows: boolean }): void {
    const { metadata } = this.state;
    if (metadata["format-version"] < 2) {
      throw unsupported("Iceberg format version 1", "is read-only; alter the table to set format-version=2");
    }
    const inUse = removesRows ? this.contents.manifests.map(({ record }) => record.partition_spec_id) : [];
    for (const id of new Set([metadata["default-spec-id"], ...inUse])) {
      const { unknownTransform } = resolveSpec(metadata, id);
      if (unknownTransform)
        throw unsupported(`the partition transform ${unknownTransform}`, "cannot be written");
    }
    const orphan = this.layout.spec.fields.find((field) => !findPathById(this.layout.fields, field.sourceId));
    if (orphan)
      throw unsupported(`the partition field ${orphan.name}`, "reads a column that the schema lacks");
  }
}
