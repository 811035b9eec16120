import { hasReason, LakegateError } from "../../../lib/errors.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { TaskRunner } from "../../../lib/tasks/tasks.ts";

/**
 * A rewriter takes a missing file for one that vacuum took from an old version, and its caller then tries a newer one.
 * If the newest version holds the file too, no try can succeed, and the answer is `TABLE_CORRUPT`.
 */
export function namingLostFiles(runner: TaskRunner, newest: () => Promise<Snapshot>): TaskRunner {
  return {
    run: (kind, input, signal) =>
      runner.run(kind, input, signal).catch(async (error: unknown) => {
        const missing = hasReason(error, "SNAPSHOT_TOO_OLD") ? error.metadata.missing : undefined;
        const snapshot = missing === undefined ? undefined : await newest();
        if (missing === undefined || !snapshot || !needs(snapshot, missing)) throw error;
        const detail = `the file ${missing} does not exist, although the newest version, ${snapshot.version}, needs it`;
        throw new LakegateError("TABLE_CORRUPT", detail, {
          metadata: { missing, file: missing },
          cause: error,
        });
      }),
  };
}

function needs({ files }: Snapshot, path: string): boolean {
  if (files.get(path)) return true;
  for (const { deletes } of files.values()) {
    if (deletes.some((each) => "path" in each && each.path === path)) return true;
  }
  return false;
}
