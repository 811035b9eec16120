import { type LakegateError, unsupported } from "../../errors.ts";
import type { Protocol } from "../log/actions.ts";

const FEATURE_READER_VERSION = 3;
const FEATURE_WRITER_VERSION = 7;

/** The writer version from which each feature is implied, in tables that do not list their features. */
const LEGACY_FEATURES = new Map([
  ["appendOnly", 2],
  ["invariants", 2],
  ["checkConstraints", 3],
  ["changeDataFeed", 4],
  ["generatedColumns", 4],
  ["columnMapping", 5],
  ["identityColumns", 6],
]);

export const REDIRECT_READER_WRITER = "redirectReaderWriter-preview";
export const REDIRECT_WRITER_ONLY = "redirectWriterOnly-preview";
export const REDIRECT_FEATURES: readonly string[] = [REDIRECT_READER_WRITER, REDIRECT_WRITER_ONLY];

/** Other engines do not know it, so they read the table and refuse to write it. */
export const SOLE_WRITER_FEATURE = "lakegateSoleWriter";

/** Only its catalog gives a table this feature, and only through that catalog may the table be opened. */
export const CATALOG_MANAGED = "catalogManaged";

const READER_WRITER_FEATURES = [
  REDIRECT_READER_WRITER,
  "columnMapping",
  "deletionVectors",
  "timestampNtz",
  "typeWidening",
  "typeWidening-preview",
  "v2Checkpoint",
  "vacuumProtocolCheck",
  "variantType",
  "variantType-preview",
  "variantShredding",
  "variantShredding-preview",
];

/** Features that Lakegate writes. */
export const WRITTEN_FEATURES: ReadonlySet<string> = new Set([
  ...READER_WRITER_FEATURES,
  REDIRECT_WRITER_ONLY,
  SOLE_WRITER_FEATURE,
  "allowColumnDefaults",
  "generatedColumns",
  "identityColumns",
  "appendOnly",
  "invariants",
  "checkConstraints",
  "changeDataFeed",
  "clustering",
  "domainMetadata",
  "inCommitTimestamp",
  "materializePartitionColumns",
  "rowTracking",
]);

/** Features that stop a write only when the table uses them. */
const HARMLESS_UNUSED = new Set(["icebergCompatV1", "icebergCompatV2", "icebergCompatV3"]);

/** Every feature that the protocol lists or implies. */
export function featuresOf(protocol: Protocol): Set<string> {
  const features = new Set([...(protocol.readerFeatures ?? []), ...(protocol.writerFeatures ?? [])]);
  if (protocol.minReaderVersion === 2) features.add("columnMapping");
  if (protocol.minWriterVersion >= FEATURE_WRITER_VERSION) return features;
  for (const [name, since] of LEGACY_FEATURES) if (protocol.minWriterVersion >= since) features.add(name);
  return features;
}

export function assertReadable({ minReaderVersion, readerFeatures }: Protocol): void {
  if (minReaderVersion > FEATURE_READER_VERSION)
    throw unsupported(`Delta reader version ${minReaderVersion}`);
  for (const name of readerFeatures ?? []) {
    if (!bindsReaders(name)) throw unsupported(name);
  }
}

/** What in the protocol Lakegate does not know well enough to write anything, even a checkpoint. */
export function unknownToWriter({ minWriterVersion, writerFeatures }: Protocol): string | undefined {
  if (minWriterVersion > FEATURE_WRITER_VERSION) return `Delta writer version ${minWriterVersion}`;
  return writerFeatures?.find(
    (name) => !WRITTEN_FEATURES.has(name) && !HARMLESS_UNUSED.has(name) && name !== CATALOG_MANAGED,
  );
}

export function withoutCatalog(): LakegateError {
  return unsupported(
    CATALOG_MANAGED,
    "is supported only for a table that is registered by its name in Unity Catalog",
  );
}

/** The lowest protocol that has the features, and at least the given versions. */
export function protocolFor(
  features: ReadonlySet<string>,
  least: { reader: number; writer: number },
): Protocol {
  const names = new Set(features);
  if (least.reader === 2) names.add("columnMapping");
  const writerFeatures = [...names].sort();
  const readerFeatures = writerFeatures.filter(bindsReaders);
  const minReaderVersion = Math.max(
    least.reader,
    ...readerFeatures.map((name) => (name === "columnMapping" ? 2 : FEATURE_READER_VERSION)),
  );
  if (minReaderVersion === FEATURE_READER_VERSION) {
    return { minReaderVersion, minWriterVersion: FEATURE_WRITER_VERSION, readerFeatures, writerFeatures };
  }
  const minWriterVersion = Math.max(
    least.writer,
    ...writerFeatures.map((name) => LEGACY_FEATURES.get(name) ?? FEATURE_WRITER_VERSION),
  );
  const isListed = minWriterVersion === FEATURE_WRITER_VERSION;
  return { minReaderVersion, minWriterVersion, ...(isListed ? { writerFeatures } : {}) };
}

/** The protocol with the needed features and without the ended ones: the same object, if that changes nothing. */
export function changedProtocol(
  protocol: Protocol,
  needed: ReadonlySet<string>,
  ended: ReadonlySet<string>,
): Protocol {
  const present = featuresOf(protocol);
  const has = (name: string): boolean =>
    (present.has(name) && (protocol.minReaderVersion > 1 || !bindsReaders(name))) ||
    present.has(`${name}-preview`);
  const ends = [...ended].some((name) => present.has(name));
  if (!ends && [...needed].every(has)) return protocol;
  const added = [...needed].filter((name) => !has(name));
  const features = new Set([...present, ...added].filter((name) => !ended.has(name)));
  if (!ends)
    return protocolFor(features, { reader: protocol.minReaderVersion, writer: protocol.minWriterVersion });
  // A version number may stand in for the list only if it implies nothing more.
  const lowest = protocolFor(features, { reader: 1, writer: 1 });
  const isExact = featuresOf(lowest).size === features.size;
  return isExact ? lowest : protocolFor(features, { reader: 1, writer: FEATURE_WRITER_VERSION });
}

function bindsReaders(name: string): boolean {
  return READER_WRITER_FEATURES.includes(name) || name === CATALOG_MANAGED;
}
