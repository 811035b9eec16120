import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const compiled = (path: string) => JSON.stringify(new URL(`../../dist/lib/${path}.js`, import.meta.url));

// A thread that runs out of heap inside DuckDB's call ends the whole process.
test("on a small heap, a variant with the most parts is taken apart, and one with more is refused", async () => {
  const script = `
    import { LIMITS } from ${compiled("config/limits")};
    import { Database } from ${compiled("duckdb/database")};
    import { toVariant, variantCall, variantFailure, variantGet } from ${compiled("variant/sql")};
    const [count, int] = [LIMITS.variantParts, { type: { kind: "int" } }];
    const parsed = variantCall("parsed", "given", {});
    const queries = [
      [\`len(\${variantGet(parsed, [], { kind: "array", element: int }, true)}) = \${count}\`, "to_json(list(1))::VARCHAR", count],
      [\`cardinality(\${variantGet(parsed, [], { kind: "map", value: int }, true)}) = \${count}\`, "json_group_object(range, 1)::VARCHAR", count],
      [toVariant("given", { kind: "array", element: int }), "list(1)", 10 * count],
    ];
    const database = await Database.open({ allowedFolders: [] });
    for (const [item, given, length] of queries) {
      const sql = \`SELECT \${item} FROM (SELECT \${given} AS given FROM range(\${length}))\`;
      const rows = database.sessionOn("variants", ({ connection }) => connection.rows(sql));
      console.log(await rows.then(String, ({ message }) => variantFailure(message)?.reason ?? message));
    }
    await database.close();`;
  const flags = ["--max-old-space-size=256", "--input-type=module", "--eval", script];
  const { stdout } = await promisify(execFile)(process.execPath, flags);
  expect(stdout.trim().split("\n")).toEqual(["true", "true", "LIMIT_EXCEEDED"]);
});
