import { posix } from "node:path";
import { assertWithin, LIMITS } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";
import { completedBy, isOnHdfs, withNormalOrigin } from "./spellings.ts";
import type { Storage } from "./storage.ts";

const URI = /^([a-z][a-z0-9+.-]*):\/\/([^/]*)(.*)$/is;
const SECRET = /^[^/]*\/\/[^/@]*:[^/]*@|[?&](sig|delegation|x-(amz|goog)-signature)=/i;
/** How a file's name starts while it is written, on a store that has renames. */
export const TEMPORARY_PREFIX = ".lakegate-tmp-";

export function isAbsolute(path: string): boolean {
  return path.startsWith("/") || path.startsWith("file:/") || path.startsWith("hdfs:/") || URI.test(path);
}

/** A location is shown, logged and stored, so it must hold no password and no signature. */
export function assertNoSecret(location: string): void {
  if (!URI.test(location) || !SECRET.test(location)) return;
  throw new LakegateError(
    "BAD_REQUEST",
    "a location must hold no key, token or signature: give them to the server in its variables",
  );
}

/** One spelling for an absolute location: no `file:`, no `.` or `..`, no doubled or final slash. */
export function normalizeLocation(location: string): string {
  assertWithin(location.length, LIMITS.pathCharacters, "characters in a path");
  const local = location.replace(/^file:(\/\/(localhost)?(?=\/))?(?=\/(?!\/))/, "");
  const [, scheme, host, path = local] = URI.exec(withNormalOrigin(local)) ?? [];
  const tidy = posix.normalize(`/${path}`).replace(/\/$/, "");
  if (scheme === undefined) return tidy || "/";
  return `${scheme}://${host}${tidy}`;
}

/**
 * Like `normalizeLocation`, for one file. To an object store `a//b` is another key than `a/b`, so there doubled
 * slashes stay.
 */
export function exactLocation(location: string): string {
  const normal = normalizeLocation(location);
  const [, , , key = ""] = URI.exec(withNormalOrigin(location)) ?? [];
  const isOdd =
    !normal.startsWith("/") && !isOnHdfs(normal) && key.includes("//") && !/\/\.{1,2}(\/|$)|\/$/.test(key);
  return isOdd ? normal.replace(URI, (_, scheme, host) => `${scheme}://${host}${key}`) : normal;
}

export function joinLocation(folder: string, ...names: string[]): string {
  return [folder, ...names.filter((name) => name !== "")].join("/");
}

/** `location` relative to `folder`: empty if they are equal, undefined if it lies outside. Both are normal. */
export function relativeTo(folder: string, location: string): string | undefined {
  if (location === folder) return "";
  const prefix = folder.endsWith("/") ? folder : `${folder}/`;
  return location.startsWith(prefix) ? location.slice(prefix.length) : undefined;
}

/** A path as a `DataFile` holds it: relative to the table if its spelling stays inside, else absolute. */
export function tablePath(table: string, path: string): string {
  const location = normalizeLocation(isAbsolute(path) ? completedBy(table, path) : joinLocation(table, path));
  return relativeTo(table, location) ?? location;
}

/**
 * Where a path of a table really lies, links followed, and its true path in that table.
 * Throws `PATH_OUTSIDE_TABLE` if it leaves the table, by its spelling or through a link. A URI with doubled slashes
 * names the key as it is spelled, and stays the file's path.
 */
export async function confine(
  storage: Storage,
  table: string,
  path: string,
): Promise<{ location: string; path: string }> {
  if (path === "" || path.includes("\0")) {
    throw new LakegateError("BAD_FILE", `${JSON.stringify(path)} is not a file path`);
  }
  const spelled = tablePath(table, path);
  if (!isAbsolute(spelled)) {
    const uri = isAbsolute(path) && path.includes("//") ? completedBy(table, path) : undefined;
    const key = uri && exactLocation(uri);
    if (key && key !== normalizeLocation(key) && relativeTo(table, key)) return { location: key, path: key };
    const location = await storage.canonical(joinLocation(table, spelled));
    const inside = relativeTo(table, location) ?? relativeTo(await storage.canonical(table), location);
    if (inside) return { location, path: inside };
  }
  throw new LakegateError("PATH_OUTSIDE_TABLE", `${path} is not inside the table at ${table}`);
}
