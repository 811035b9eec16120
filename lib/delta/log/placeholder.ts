// An erasure cannot wait for the log's retention, and to delete a recent version's file would free its name: an engine
// that still holds the version before would write there, and take that for a commit. So the file is replaced by one
// that keeps the name taken, and that no engine can read on from.

const FEATURES = ["lakegateErasedHistory"];
const TEXT = [
  // Where a table has in-commit timestamps, Spark shows no history if one version lacks its own.
  { commitInfo: { inCommitTimestamp: 0, operation: "ERASED", engineInfo: "Lakegate" } },
  {
    protocol: {
      minReaderVersion: 3,
      minWriterVersion: 7,
      readerFeatures: FEATURES,
      writerFeatures: FEATURES,
    },
  },
]
  .map((action) => `${JSON.stringify(action)}\n`)
  .join("");

export const PLACEHOLDER: Uint8Array = Buffer.from(TEXT);

export function isPlaceholder(bytes: Uint8Array): boolean {
  return bytes.length === PLACEHOLDER.length && Buffer.compare(bytes, PLACEHOLDER) === 0;
}
