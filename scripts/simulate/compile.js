import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const FOLDERS = ["lib", "services", "test/simulation"];

/** A copy of the simulation and the product, which later edits to the source leave alone. It goes with the process. */
export function copySource() {
  const copy = mkdtempSync(join(tmpdir(), "lakegate-seeds-"));
  process.on("exit", () => rmSync(copy, { recursive: true, force: true }));
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
  for (const source of [...FOLDERS, "package.json", "tsconfig.json"])
    cpSync(join(ROOT, source), join(copy, source), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  const compilerOptions = { noCheck: true, declaration: false, sourceMap: false };
  writeFileSync(
    join(copy, "simulation.json"),
    JSON.stringify({ extends: "./tsconfig.json", compilerOptions, include: FOLDERS }),
  );
  return copy;
}

/** Gives the path of the compiled worker. */
export function compile(copy, folder = "dist") {
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), ["--project", "simulation.json", "--outDir", folder], {
    cwd: copy,
    stdio: "inherit",
  });
  return join(copy, folder, "test/simulation/worker.js");
}
