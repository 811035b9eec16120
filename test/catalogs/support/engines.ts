import { type Engine, retried } from "../../stores/support/engines.ts";
import type { TestTable } from "../../support/lake.ts";
import { PythonWorker } from "../../support/worker.ts";

export const INSTALL = "bash scripts/install-catalogs.sh";

/** A process apart from the one that makes Lakegate's inputs, so that both can work at once. */
export const clients = new PythonWorker({ venv: "catalogs/python", script: "readers.py", install: INSTALL });

/** PyIceberg, by its own client of the catalog that `properties` name. */
export function pyIcebergIn(properties: Record<string, string>) {
  const run = <Result>(code: string, more = {}) =>
    clients.run<Result>(
      `from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitFailedException as Lost
catalog = load_catalog("other", **args["properties"])
${code}`,
      { properties, ...more },
    );
  const onTable = <Result>({ name }: TestTable, code: string, more = {}) =>
    run<Result>(`t = catalog.load_table(args["name"])\n${code}`, { name, ...more });
  const engine: Engine = {
    append: (table, row) => onTable(table, retried("t.refresh().append(ROW)"), { row }),
    delete: (table, where) => onTable(table, `t.delete(args["where"])`, { where }),
    rows: (table) => onTable(table, "result = rows(t.scan().to_arrow())"),
  };
  /** An empty table of `id bigint, v string`. */
  const create = (name: string, location: string) =>
    run(
      `catalog.create_namespace_if_not_exists(args["name"].split(".")[0])
catalog.create_table(args["name"], table("id bigint, v string", []).schema, location=args["location"])`,
      { name, location },
    );
  return { ...engine, run, onTable, create };
}
