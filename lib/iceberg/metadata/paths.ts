import { z } from "zod";
import {
  exactLocation,
  isAbsolute,
  joinLocation,
  normalizeLocation,
  relativeTo,
} from "../../storage/location.ts";
import { completedBy } from "../../storage/spellings.ts";
import type { TableUpdate } from "../update/request.ts";
import { checkJson, parseJson } from "./json.ts";
import type { TableMetadata } from "./shapes.ts";

/** Where a copied table lay before, as a JSON array. Its older files are still spelled that way. */
const PREVIOUS_LOCATIONS = "lakegate.previousLocations";
/** What follows the root in nearly every path: short names that normalizing would leave alone. */
const PLAIN_TAIL = /^(?=.{2,500}$)(?:\/[^./][^/]*)+$/;

/** Translates between paths in the table and their spelling in metadata, which may name an earlier root. */
export class TablePaths {
  /** Where the table is. */
  readonly root: string;
  /** The updates that make the metadata name the table's real location. */
  readonly relocation: readonly TableUpdate[];
  readonly #spelledRoot: string;
  readonly #roots: readonly string[];
  readonly #hasOneRoot: boolean;

  constructor(root: string, { location, properties }: TableMetadata) {
    const stated = normalizeLocation(completedBy(root, location));
    const isAtHome = stated === root && isAbsolute(location);
    const previous = [...new Set([...previousLocations(properties[PREVIOUS_LOCATIONS]), stated])];
    this.root = root;
    this.#spelledRoot = isAtHome ? location.replace(/(?<!\/)\/+$/, "") : root;
    // Longest first, since one root may lie inside another.
    this.#roots = [root, ...previous].sort((left, right) => right.length - left.length);
    this.#hasOneRoot = previous.every((each) => each === root);
    this.relocation = isAtHome
      ? []
      : [
          { action: "set-location", location: root },
          { action: "set-properties", updates: { [PREVIOUS_LOCATIONS]: JSON.stringify(previous) } },
        ];
  }

  /** Where the table lay before it was copied. */
  get formerRoots(): string[] {
    return this.#roots.filter((each) => each !== this.root);
  }

  /** Relative to the table. Absolute if it lies outside, or if only that can spell its key. */
  pathOf(uri: string): string {
    const start = this.#spelledRoot.length;
    if (this.#hasOneRoot && uri.startsWith(this.#spelledRoot) && PLAIN_TAIL.test(uri.slice(start)))
      return uri.slice(start + 1);
    const complete = completedBy(this.root, uri);
    const location = normalizeLocation(complete);
    const key = exactLocation(complete);
    if (key !== location && relativeTo(this.root, key)) return key;
    for (const root of this.#roots) {
      const path = relativeTo(root, location);
      if (path !== undefined) return path;
    }
    return location;
  }

  uriOf(path: string): string {
    return isAbsolute(path) ? path : joinLocation(this.#spelledRoot, path);
  }
}

function previousLocations(text: string | undefined): string[] {
  if (text === undefined) return [];
  const json = parseJson(text, "TABLE_CORRUPT", PREVIOUS_LOCATIONS);
  return checkJson(z.array(z.string()), json, "TABLE_CORRUPT", PREVIOUS_LOCATIONS);
}
