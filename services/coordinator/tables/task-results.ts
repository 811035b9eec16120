import { runsOf } from "../../../lib/collections.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import { type FileReference, referenceTo } from "../../../lib/table/file.ts";
import { countOf } from "../../../lib/table/positions.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Part } from "../../../lib/tasks/rows.ts";
import type { TaskOutput } from "../../../lib/tasks/tasks.ts";
import type { Job, Table } from "../engine/table.ts";
import { TemporaryFiles } from "../engine/temporary-files.ts";

const FILES_PER_LIVENESS_TASK = 64;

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

/** By path, the row count and the deleted positions of each file, as a rewriter finds them. */
export async function livenessOf(
  { table, signal }: Pick<Job, "table" | "signal">,
  layout: Layout,
  files: readonly FileReference[],
): Promise<Map<string, TaskOutput<"liveness">[number]>> {
  const states = files.length > 0 ? await table.context.tasks.run("liveness", { layout, files }, signal) : [];
  return new Map(files.map(({ path }, index) => [path, present(states[index], "a state for each file")]));
}

/** Each file's physical and deleted rows. It asks for a few files at a time, so any number will do. */
export async function* rowCountsOf<File extends FileReference>(
  job: Pick<Job, "table" | "signal">,
  layout: Layout,
  files: readonly File[],
): AsyncIterable<{ file: File; physical: number; deleted: number }> {
  for (const run of runsOf(files, FILES_PER_LIVENESS_TASK)) {
    const states = await livenessOf(job, layout, run.map(referenceTo));
    for (const file of run) {
      const { rowCount, deleted } = present(states.get(file.path), "a state for each file");
      yield { file, physical: rowCount, deleted: countOf(deleted) };
    }
  }
}
