import type { NewFile } from "../../table/file.ts";
import type { Ordering } from "../../table/ordering.ts";
import { columnPaths, formatName, isPrimitive, leafOf, physicalName } from "../../table/schema.ts";
import type { Layout } from "../../table/snapshot.ts";
import type { Add } from "../log/actions.ts";
import { CLUSTERING_DOMAIN, clusteringColumns } from "../statistics/columns.ts";
import type { State } from "./state.ts";

// Spark's own labels, so that each engine takes the other's clustered files for done.
const PROVIDER = "liquid";
const RUN_TAG = "ZCUBE_ID";
const COLUMNS_TAG = "ZCUBE_ZORDER_BY";

/** Liquid clustering, if the table has any columns for it. */
export function clusteringOf({ domains, entries }: State, { fields }: Layout): Ordering | undefined {
  const keyOf = (names: readonly string[]): string => JSON.stringify(names).toLowerCase();
  const byKey = new Map(columnPaths(fields).map((path) => [keyOf(path.map(physicalName)), path]));
  const columns = clusteringColumns(domains.get(CLUSTERING_DOMAIN)).flatMap((names) => {
    const path = byKey.get(keyOf(names));
    return path && isPrimitive(leafOf(path).type) ? [path] : [];
  });
  if (columns.length === 0) return undefined;
  const name = JSON.stringify(columns.map((path) => path.map((field) => formatName(field.name)).join(".")));
  return {
    order: { kind: "curve", columns },
    name,
    runOf({ path }) {
      const tags = entries.get(path)?.add.tags;
      return (tags?.[COLUMNS_TAG] === name && tags[RUN_TAG]) || undefined;
    },
    isForeign: ({ path }) => (entries.get(path)?.add.clusteringProvider ?? PROVIDER) !== PROVIDER,
  };
}

/** What a new file's action says of its clustering. */
export function clusteringLabels({ ordered }: NewFile): Pick<Add, "tags" | "clusteringProvider"> {
  return ordered
    ? { tags: { [RUN_TAG]: ordered.run, [COLUMNS_TAG]: ordered.by }, clusteringProvider: PROVIDER }
    : {};
}
