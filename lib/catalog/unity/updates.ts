import { isDeepStrictEqual } from "node:util";
import type { Domain, Metadata, Protocol } from "../../delta/log/actions.ts";
import type { Proposal } from "../../delta/managed/catalog.ts";
import { present } from "../../errors.ts";
import { parseJson } from "../../iceberg/metadata/json.ts";
import type { DeltaType } from "./entry.ts";

/** The domains of which the catalog keeps a copy. */
const DOMAINS = ["delta.clustering", "delta.rowTracking"];

export function publishedUpdate(version: bigint): object {
  return { action: "set-latest-backfilled-version", "latest-published-version": version };
}

/** The commit, and all that it changes of the definition: the catalog does not read its file. */
export function updatesOf({
  version,
  timestampMs,
  file,
  before,
  after,
  domains,
  published,
}: Proposal): object[] {
  const commit = {
    version,
    timestamp: timestampMs,
    "file-name": file.name,
    "file-size": file.sizeBytes,
    "file-modification-timestamp": file.modifiedMs,
  };
  return [
    { action: "add-commit", commit },
    published !== undefined && publishedUpdate(published),
    after.protocol !== before.protocol && protocolUpdate(present(after.protocol, "a protocol")),
    ...metadataUpdates(present(before.metadata, "metadata"), present(after.metadata, "metadata")),
    ...domainUpdates(domains.filter(({ domain }) => DOMAINS.includes(domain))),
  ].filter((update) => update !== false);
}

function protocolUpdate(protocol: Protocol): object {
  return {
    action: "set-protocol",
    protocol: {
      "min-reader-version": protocol.minReaderVersion,
      "min-writer-version": protocol.minWriterVersion,
      "reader-features": protocol.readerFeatures,
      "writer-features": protocol.writerFeatures,
    },
  };
}

function metadataUpdates(before: Metadata, after: Metadata): (object | false)[] {
  const [old, now] = [before.configuration ?? {}, after.configuration ?? {}];
  const set = Object.entries(now).filter(([key, value]) => value !== null && value !== old[key]);
  const removals = Object.keys(old).filter(
    (key) => typeof old[key] === "string" && typeof now[key] !== "string",
  );
  const comment = after.description ?? "";
  return [
    after.schemaString !== before.schemaString && {
      action: "set-columns",
      columns: typeOf(json(after.schemaString ?? "") as DeltaType),
    },
    !isDeepStrictEqual(after.partitionColumns, before.partitionColumns) && {
      action: "set-partition-columns",
      "partition-columns": after.partitionColumns,
    },
    set.length > 0 && { action: "set-properties", updates: Object.fromEntries(set) },
    removals.length > 0 && { action: "remove-properties", removals },
    comment !== (before.description ?? "") && { action: "set-table-comment", comment },
  ];
}

function domainUpdates(domains: readonly Domain[]): (object | false)[] {
  const set = domains.flatMap(({ domain, configuration, removed }) =>
    removed ? [] : [[domain, json(configuration)]],
  );
  const gone = domains.flatMap(({ domain, removed }) => (removed ? domain : []));
  return [
    set.length > 0 && { action: "set-domain-metadata", updates: Object.fromEntries(set) },
    gone.length > 0 && { action: "remove-domain-metadata", domains: gone },
  ];
}

function typeOf(type: DeltaType): string | object {
  if (typeof type === "string") return type;
  if (type.type === "array")
    return { type: "array", "element-type": typeOf(type.elementType), "contains-null": type.containsNull };
  if (type.type === "struct") {
    const fields = type.fields.map((field) => ({ metadata: {}, ...field, type: typeOf(field.type) }));
    return { type: "struct", fields };
  }
  return {
    type: "map",
    "key-type": typeOf(type.keyType),
    "value-type": typeOf(type.valueType),
    "value-contains-null": type.valueContainsNull,
  };
}

function json(text: string): unknown {
  return parseJson(text, "TABLE_CORRUPT", "the table's definition");
}
