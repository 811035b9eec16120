import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { projectPath } from "../support/worker.ts";

function check(file: string, target: string, spell = (path: string) => `import { a } from "${path}";`) {
  const root = mkdtempSync(join(tmpdir(), "lakegate-imports-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  mkdirSync(join(root, "lib"));
  writeFileSync(join(root, "lib/errors.ts"), 'import type { B } from "./b.ts";');
  mkdirSync(join(root, dirname(file)), { recursive: true });
  writeFileSync(join(root, file), spell(`./${relative(dirname(file), target)}`));
  return spawnSync(process.execPath, [projectPath("scripts/check-imports.js"), root], { encoding: "utf8" });
}

test.each([
  ["cli/main.ts", "services/rewriter/a.ts"],
  ["cli/main.ts", "clients/typescript/index.ts"],
  ["services/coordinator/server.ts", "services/coordinator/api/a.ts"],
  ["services/coordinator/engine/a.ts", "lib/tasks/a.ts"],
  ["services/coordinator/operations/writers/a.ts", "services/coordinator/rules/a.ts"],
  ["clients/typescript/a.ts", "lib/gen/a.ts"],
  ["lib/delta/log/a.ts", "lib/delta/b.ts"],
  ["services/coordinator/tables/formats.ts", "lib/delta/a.ts"],
  ["services/coordinator/api/iceberg-rest/a.ts", "lib/iceberg/a.ts"],
  ["services/rewriter/delete-encoders.ts", "lib/iceberg/a.ts"],
  ["lib/a.test.ts", "services/rewriter/a.ts"],
])("%s may import %s", (file, target) => {
  expect(check(file, target)).toMatchObject({ status: 0, stderr: "" });
});

test.each([
  ["lib/a.ts", "services/rewriter/a.ts"],
  ["lib/a.ts", "test/support/a.ts"],
  ["clients/console/a.tsx", "services/coordinator/api/a.ts"],
  ["services/rewriter/a.js", "cli/main.ts"],
  ["services/rewriter/a.ts", "services/coordinator/a.ts"],
  ["services/coordinator/a.ts", "services/rewriter/a.ts"],
  ["services/a.ts", "services/rewriter/a.ts"],
  ["clients/typescript/a.ts", "lib/errors.ts"],
  ["cli/main.ts", "lib/delta/a.ts"],
  ["lib/iceberg/a.ts", "lib/delta/a.ts"],
  ["services/coordinator/engine/a.ts", "lib/iceberg/a.ts"],
  ["services/coordinator/engine/a.ts", "lib/gen/a.ts"],
  ["services/coordinator/rules/a.ts", "services/coordinator/engine/a.ts"],
  ["services/coordinator/tables/a.ts", "services/coordinator/operations/a.ts"],
  ["services/coordinator/api/a.ts", "services/coordinator/server.ts"],
  ["services/coordinator/misc/a.ts", "lib/errors.ts"],
  ["services/coordinator/api/iceberg-rest/a.ts", "lib/delta/a.ts"],
])("%s may not import %s", (file, target) => {
  const { status, stderr } = check(file, target);
  expect(stderr).toContain(`${file} imports ${target}, but`);
  expect(status).toBe(1);
});

test.each(['import type {\n  A,\n} from "@";', 'export * from "@";', 'await import(\n"@");', 'import "@";'])(
  "an import is found in %j",
  (form) => {
    expect(check("lib/a.ts", "cli/a.ts", (path) => form.replace("@", path)).status).toBe(1);
  },
);

test("files that import each other are named", () => {
  const { status, stderr } = check("lib/b.ts", "lib/errors.ts");
  expect([status, stderr]).toEqual([1, "These import each other: lib/b.ts -> lib/errors.ts -> lib/b.ts\n"]);
});
