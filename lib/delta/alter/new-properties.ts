import { LakegateError, unsupported } from "../../errors.ts";
import { refusedProperty } from "../protocol/obligations.ts";
import {
  CODECS,
  CONSTRAINT_PREFIX,
  isTrue,
  type Properties,
  parseInteger,
  parseIntervalMs,
  parseSizeBytes,
  SOLE_WRITER,
} from "../protocol/properties.ts";
import { REDIRECT_FEATURES, SOLE_WRITER_FEATURE, WRITTEN_FEATURES } from "../protocol/protocol.ts";

const FEATURE_PREFIX = "delta.feature.";

interface Check {
  readonly expected: string;
  /** The value in the spelling that every engine takes, or undefined if it is wrong. */
  accept(text: string): string | undefined;
}

function oneOf(...values: string[]): Check {
  return {
    expected: `one of ${values.join(", ")}`,
    accept: (text) => values.find((value) => value.toLowerCase() === text.toLowerCase()),
  };
}

function parsedBy(expected: string, parse: (text: string) => number | undefined): Check {
  return { expected, accept: (text) => (parse(text) === undefined ? undefined : text) };
}

function integer(least: number): Check {
  return parsedBy(`an integer of at least ${least}`, (text) =>
    Number(text) < 2 ** 31 ? parseInteger(text, least) : undefined,
  );
}

const flag = oneOf("true", "false");
const interval: Check = {
  expected: "an interval such as 'interval 7 days'",
  accept: (text) =>
    parseIntervalMs(text) === undefined
      ? undefined
      : text
          .trim()
          .toLowerCase()
          .replace(/^(?!interval)/, "interval "),
};

/** The `delta.*` properties that users may set. */
const CHECKS: Readonly<Record<string, Check>> = {
  "delta.appendOnly": flag,
  "delta.autoOptimize.autoCompact": flag,
  "delta.autoOptimize.optimizeWrite": flag,
  "delta.checkpoint.writeStatsAsJson": flag,
  "delta.checkpoint.writeStatsAsStruct": flag,
  "delta.checkpointInterval": integer(1),
  "delta.checkpointPolicy": oneOf("classic", "v2"),
  "delta.checkpointRetentionDuration": interval,
  "delta.columnMapping.mode": oneOf("none", "name", "id"),
  "delta.dataSkippingNumIndexedCols": integer(-1),
  "delta.dataSkippingStatsColumns": { expected: "a list of columns", accept: (text) => text },
  "delta.dataSkippingStringPrefixLength": integer(0),
  "delta.deletedFileRetentionDuration": interval,
  "delta.enableChangeDataFeed": flag,
  "delta.enableDeletionVectors": flag,
  "delta.enableExpiredLogCleanup": flag,
  "delta.enableInCommitTimestamps": flag,
  "delta.enableRowTracking": flag,
  "delta.enableTypeWidening": flag,
  "delta.enableVariantShredding": flag,
  "delta.isolationLevel": oneOf("Serializable", "WriteSerializable"),
  "delta.logRetentionDuration": interval,
  "delta.minReaderVersion": oneOf("1", "2", "3"),
  "delta.minWriterVersion": oneOf("1", "2", "3", "4", "5", "6", "7"),
  "delta.parquet.compression.codec": oneOf(...CODECS.keys()),
  "delta.parquet.format.version": oneOf("1.0.0"),
  "delta.randomPrefixLength": integer(1),
  "delta.randomizeFilePrefixes": flag,
  "delta.setTransactionRetentionDuration": interval,
  "delta.targetFileSize": {
    expected: "a size such as 134217728 or 128mb",
    accept: (text) => parseSizeBytes(text)?.toString(),
  },
};

const FEATURES_BY_FLAG = {
  "delta.appendOnly": "appendOnly",
  "delta.enableChangeDataFeed": "changeDataFeed",
  "delta.enableDeletionVectors": "deletionVectors",
  "delta.enableInCommitTimestamps": "inCommitTimestamp",
  "delta.enableRowTracking": "rowTracking",
  "delta.enableTypeWidening": "typeWidening",
  "delta.enableVariantShredding": "variantShredding-preview",
  [SOLE_WRITER]: SOLE_WRITER_FEATURE,
};

/** Checks properties that a user sets. Gives them in their usual spelling, and the features that they need. */
export function checkProperties(given: Properties): {
  properties: Record<string, string>;
  features: Set<string>;
} {
  const refused = refusedProperty(given);
  if (refused) throw unsupported(refused);
  const entries = Object.entries(given);
  const features = new Set(entries.filter(([key]) => key.startsWith(FEATURE_PREFIX)).map(requestedFeature));
  const properties = Object.fromEntries(
    entries.filter(([key]) => !key.startsWith(FEATURE_PREFIX)).map(checked),
  );

  for (const [key, feature] of Object.entries(FEATURES_BY_FLAG))
    if (isTrue(properties[key])) features.add(feature);
  if ((properties["delta.columnMapping.mode"] ?? "none") !== "none") features.add("columnMapping");
  if (properties["delta.checkpointPolicy"] === "v2") features.add("v2Checkpoint");
  if (Object.keys(properties).some((key) => key.startsWith(CONSTRAINT_PREFIX)))
    features.add("checkConstraints");
  if (features.has("variantShredding") || features.has("variantShredding-preview"))
    features.add("variantType");
  if (features.has("rowTracking")) features.add("domainMetadata");
  return { properties, features };
}

function requestedFeature([key, value]: [string, string]): string {
  const feature = key.slice(FEATURE_PREFIX.length);
  if (!["supported", "enabled"].includes(value.toLowerCase())) throw wrongValue(key, value, "'supported'");
  if (feature === "clustering") throw unsupported(feature, "cannot be set up by Lakegate");
  if (REDIRECT_FEATURES.includes(feature)) throw unsupported(feature, "comes only with a redirect");
  if (feature === SOLE_WRITER_FEATURE) throw unsupported(feature, `comes only with ${SOLE_WRITER}`);
  if (!WRITTEN_FEATURES.has(feature)) throw unsupported(feature);
  return feature;
}

function checked([key, value]: [string, string]): [string, string] {
  const folded = key.toLowerCase();
  if (!folded.startsWith("delta.")) return [key, value];
  if (folded.startsWith(CONSTRAINT_PREFIX) && folded !== CONSTRAINT_PREFIX) {
    if (value.trim() === "") throw wrongValue(key, value, "a condition");
    return [folded, value];
  }
  if (folded.startsWith("delta.redirect"))
    throw unsupported(key.slice("delta.".length), "comes only with a redirect");
  const known = Object.entries(CHECKS).find(([name]) => name.toLowerCase() === folded);
  if (!known) throw new LakegateError("BAD_REQUEST", `${key} is not a Delta property that can be set`);
  const [name, check] = known;
  const accepted = check.accept(value);
  if (accepted === undefined) throw wrongValue(name, value, check.expected);
  return [name, accepted];
}

function wrongValue(key: string, value: string, expected: string): LakegateError {
  return new LakegateError("BAD_REQUEST", `${key} must be ${expected}, not ${JSON.stringify(value)}`);
}
