import { sqlIdentifier } from "../../duckdb/sql.ts";

const TEXT_MAP = "MAP(VARCHAR, VARCHAR)";
const VECTOR =
  'STRUCT(storageType VARCHAR, pathOrInlineDv VARCHAR, "offset" INTEGER, sizeInBytes INTEGER, cardinality BIGINT)';

/** The members of each action in a checkpoint, with their types. The first is one that is never NULL. */
export const CHECKPOINT_COLUMNS = {
  add: {
    path: "VARCHAR",
    partitionValues: TEXT_MAP,
    size: "BIGINT",
    modificationTime: "BIGINT",
    dataChange: "BOOLEAN",
    stats: "VARCHAR",
    tags: TEXT_MAP,
    deletionVector: VECTOR,
    baseRowId: "BIGINT",
    defaultRowCommitVersion: "BIGINT",
    clusteringProvider: "VARCHAR",
  },
  remove: {
    path: "VARCHAR",
    deletionTimestamp: "BIGINT",
    dataChange: "BOOLEAN",
    extendedFileMetadata: "BOOLEAN",
    partitionValues: TEXT_MAP,
    size: "BIGINT",
    deletionVector: VECTOR,
    baseRowId: "BIGINT",
    defaultRowCommitVersion: "BIGINT",
  },
  metaData: {
    id: "VARCHAR",
    name: "VARCHAR",
    description: "VARCHAR",
    format: `STRUCT(provider VARCHAR, options ${TEXT_MAP})`,
    schemaString: "VARCHAR",
    partitionColumns: "VARCHAR[]",
    configuration: TEXT_MAP,
    createdTime: "BIGINT",
  },
  protocol: {
    minReaderVersion: "INTEGER",
    minWriterVersion: "INTEGER",
    readerFeatures: "VARCHAR[]",
    writerFeatures: "VARCHAR[]",
  },
  txn: { appId: "VARCHAR", version: "BIGINT", lastUpdated: "BIGINT" },
  domainMetadata: { domain: "VARCHAR", configuration: "VARCHAR", removed: "BOOLEAN" },
  checkpointMetadata: { version: "BIGINT", tags: TEXT_MAP },
  sidecar: { path: "VARCHAR", sizeInBytes: "BIGINT", modificationTime: "BIGINT", tags: TEXT_MAP },
} as const;

export type ActionName = keyof typeof CHECKPOINT_COLUMNS;

export function structTypeOf(action: ActionName): string {
  const members = Object.entries(CHECKPOINT_COLUMNS[action]);
  return `STRUCT(${members.map(([name, type]) => `${sqlIdentifier(name)} ${type}`).join(", ")})`;
}
