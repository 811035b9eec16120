import { LakegateError } from "../../../lib/errors.ts";
import type { Part } from "../../../lib/tasks/rows.ts";
import type { Table } from "../engine/table.ts";
import { TemporaryFiles } from "../engine/temporary-files.ts";

/** The content of a task's parts, which are deleted afterwards. */
export async function* bytesOf(
  { context, location }: Table,
  parts: readonly Part[],
): AsyncIterable<Uint8Array> {
  const temporaryFiles = new TemporaryFiles(context, location);
  temporaryFiles.addParts(parts);
  try {
    for (const part of parts) {
      const bytes =
        part.kind === "inline"
          ? part.bytes
          : part.kind === "staged" && (await context.storage.read(part.location));
      if (!bytes)
        throw new LakegateError("STORAGE_UNAVAILABLE", "a part of the result was removed before it was sent");
      yield bytes;
    }
  } finally {
    await temporaryFiles.sweep();
  }
}
