import { unsupported } from "../errors.ts";
import type { ObjectInfo } from "../storage/storage.ts";
import type { FormatName } from "./format.ts";

type Kind = FormatName | "other";

/** What gives away that a folder is a table, or a warehouse. Each captures that folder. */
const MARKERS: readonly (readonly [Kind, RegExp])[] = [
  ["delta", /^((?:[^/]*\/)*?)_delta_log\//],
  ["iceberg", /^((?:[^/]*\/)*)metadata\/(?:[^/]*\.metadata\.json(?:\.gz)?|snap-[^/]*\.avro)$/],
  ["other", /^((?:[^/]*\/)*?)(?:\.hoodie|_spark_metadata)\//],
];

/** These mark only a folder inside the table, which may have such files of its own. */
const INNER_MARKERS = [
  /^((?:[^/]*\/)+?)_lakegate\//,
  /^(?!metadata\/)((?:[^/]*\/)+)[^/]*\.metadata\.json(?:\.gz)?$/,
];

/**
 * The folders of the tables inside this one, each with its final slash. Refuses `what` if a table of another kind
 * has the same folder.
 */
export function nestedTables(objects: readonly ObjectInfo[], format: FormatName, what: string): string[] {
  const nested = new Set<string>();
  for (const { name } of objects) {
    for (const [kind, marker] of MARKERS) {
      const folder = marker.exec(name)?.[1];
      if (folder) nested.add(folder);
      else if (folder === "" && kind !== format) {
        const both = kind === "other" ? `the file ${name}` : "both a Delta log and Iceberg metadata";
        throw unsupported(what, `of a folder with ${both} would delete another table's files`);
      }
    }
    for (const marker of INNER_MARKERS) {
      const folder = marker.exec(name)?.[1];
      if (folder) nested.add(folder);
    }
  }
  return [...nested];
}
