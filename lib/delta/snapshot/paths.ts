import { tablePath } from "../../storage/location.ts";

/** Anything that decoding or normalizing could change. Most paths have none of it. */
const NEEDS_WORK = /[%:]|^[./]|\/[./]|\/$/;

/** A path of the log as a `DataFile` holds it. */
export function pathFromUri(table: string, uri: string): string {
  return NEEDS_WORK.test(uri) ? tablePath(table, decodeUri(uri)) : uri;
}

/** A relative path as the log spells it. */
export function uriFromPath(path: string): string {
  return path.replace(/[^\w./=-]+/g, encodeURIComponent);
}

/** Decodes once. A `%` that starts no escape stays, since some writers do not encode at all. */
export function decodeUri(uri: string): string {
  return uri.replace(/(%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
}
