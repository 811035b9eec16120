import { expect } from "vitest";
import { fragment, refusal, type TestTable } from "../../support/lake.ts";
import { NOTHING_OLD, range, vacuum } from "../../support/lifecycle.ts";
import { type Row, sortRows } from "../../support/python.ts";
import { restUri } from "../../support/rest-catalog.ts";
import { PythonWorker } from "../../support/worker.ts";

const ROUNDS = 5;

/** A process apart from the one that makes Lakegate's inputs, so that both can work at once. */
const python = new PythonWorker({
  venv: "stores/python",
  script: "readers.py",
  install: "bash scripts/install-stores.sh",
  // No client may look for a metadata server.
  env: { AZURE_TOKEN_CREDENTIALS: "EnvironmentCredential", GCE_METADATA_ROOT: "127.0.0.1:1" },
});

/** Another engine's work on a table of `id bigint, v string`. It reaches the store by its own client. */
export interface Engine {
  append(table: TestTable, row: Row): Promise<unknown>;
  delete(table: TestTable, where: string): Promise<unknown>;
  rows(table: TestTable): Promise<Row[]>;
}

/** An engine that loses a race starts anew, as its job would. */
export const retried = (append: string) => `
ROW = table("id bigint, v string", [args["row"]])
while True:
    try:
        ${append}
        break
    except Lost:
        pass`;

export function deltaRs(options: Record<string, string>, worker = python): Engine {
  const run = <Result>(table: TestTable, code: string, more = {}) =>
    worker.run<Result>(
      `from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError as Lost
open_table = lambda: DeltaTable(args["location"], storage_options=args["options"])
${code}`,
      { location: table.location, options, ...more },
    );
  return {
    append: (table, row) => run(table, retried('write_deltalake(open_table(), ROW, mode="append")'), { row }),
    delete: (table, where) => run(table, `open_table().delete(args["where"])`, { where }),
    rows: (table) => run(table, "result = rows(open_table().to_pyarrow_table())"),
  };
}

/** It commits through Lakegate's REST catalog. */
export function pyIceberg(properties: Record<string, string>): Engine & { run: typeof run } {
  const run = <Result>(table: TestTable, code: string, more = {}) =>
    python.run<Result>(
      `from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException as Lost
t = RestCatalog("lake", uri=args["uri"], **args["properties"]).load_table(args["name"])
${code}`,
      { uri: restUri(table.lake), name: table.name, properties, ...more },
    );
  return {
    run,
    append: (table, row) => run(table, retried("t.refresh().append(ROW)"), { row }),
    delete: (table, where) => run(table, `t.delete(args["where"])`, { where }),
    rows: (table) => run(table, "result = rows(t.scan().to_arrow())"),
  };
}

/** The engine and Lakegate write an empty table in turn and at once, and nothing is lost, not to vacuum either. */
export async function writeTogether(table: TestTable, engine: Engine): Promise<void> {
  const rowsOf = (ids: number[], v: string): Row[] => ids.map((id) => [id, v]);
  await table.append(rowsOf([1, 2, 3, 4], "first"));
  const [{ path }] = await table.files();
  await engine.append(table, [5, "theirs"]);
  await table.update("id = 5", { v: "'ours'" });
  expect(await engine.rows(table)).toEqual([...rowsOf([1, 2, 3, 4], "first"), [5, "ours"]]);

  // A job that read the first file finds it rewritten by the engine.
  const readVersion = await table.version();
  await engine.delete(table, "id = 1");
  const deleteRow = (position: number) =>
    table.commit({
      readVersion,
      readSet: { predicates: [`id = ${position + 1}`] },
      fragments: [fragment.deleteRows(path, [position])],
    });
  expect(await deleteRow(2)).toMatchObject({ rebased: true });
  expect((await refusal(deleteRow(0))).reason).toMatch(/^CONCURRENT_/);

  // The engine writes for as long as Lakegate does.
  const [theirs, ours] = [[] as Row[], rowsOf(range(ROUNDS, 1000), "ours")];
  let isBusy = true;
  const byLakegate = async () => {
    for (const [id] of ours) {
      await table.append([[id, "ours"]]);
      await table.update("id = 4", { v: `'${id}'` });
    }
  };
  const byEngine = async () => {
    while (isBusy || theirs.length < ROUNDS) {
      theirs.push([100 + theirs.length, "theirs"]);
      await engine.append(table, theirs.at(-1));
    }
  };
  await Promise.all([
    byEngine(),
    byLakegate().finally(() => {
      isBusy = false;
    }),
  ]);

  const expected = sortRows([[2, "first"], [4, String(ours.at(-1)[0])], [5, "ours"], ...theirs, ...ours]);
  expect(await engine.rows(table)).toEqual(expected);
  expect((await vacuum(table, NOTHING_OLD)).paths).toContain(path);
  await table.lake.restart();
  expect([await engine.rows(table), await table.scan()]).toEqual([expected, expected]);
}
