// Usage: build.js [install | generate | compile]
// Takes a clone up to that step (default: compile), skipping whatever is up to date. It needs only Node and
// npm, and writes only to stderr, so that it can run ahead of a command whose output matters.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

function run(command, ...args) {
  console.error(`> ${command} ${args.join(" ")}`);
  const { status, error } = spawnSync(command, args, {
    stdio: ["ignore", 2, 2],
    env: { ...process.env, PATH: `${resolve("node_modules/.bin")}${delimiter}${process.env.PATH}` },
  });
  if (error) console.error(error.message);
  if (status !== 0) process.exit(status ?? 1);
}

function fingerprint(inputs) {
  const hash = createHash("sha256");
  const below = (path) => readdirSync(path, { recursive: true }).map((name) => join(path, name));
  // The image is built without the benchmarks.
  const paths = inputs
    .filter(existsSync)
    .flatMap((path) => (statSync(path).isDirectory() ? below(path) : [path]));
  for (const path of paths.sort()) {
    if (statSync(path).isFile() && !path.endsWith(".test.ts")) hash.update(path).update(readFileSync(path));
  }
  return hash.digest("hex");
}

function unlessCurrent(output, inputs, make) {
  const stamp = join(output, ".inputs");
  const wanted = fingerprint(inputs);
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return;
  if (existsSync(stamp)) writeFileSync(stamp, "");
  make();
  writeFileSync(stamp, wanted);
}

function install() {
  const { dependencies, devDependencies } = readJson("package.json");
  const isInstalled = ([name, version]) => {
    const manifest = join("node_modules", name, "package.json");
    return existsSync(manifest) && readJson(manifest).version.replace(/^v/, "") === version;
  };
  if (Object.entries({ ...dependencies, ...devDependencies }).every(isInstalled)) return;
  // Scripts are off because ours would start this one again. The other flags undo an outer npm's settings.
  const flags = [
    "--ignore-scripts",
    "--include=dev",
    "--no-global",
    "--no-dry-run",
    "--no-audit",
    "--no-fund",
  ];
  run("npm", existsSync("node_modules") ? "install" : "ci", "--prefix=.", ...flags);
}

function generate() {
  unlessCurrent("lib/gen", ["proto", "buf.yaml", "buf.gen.yaml"], () => run("buf", "generate"));
}

function compile() {
  unlessCurrent("dist", [...readJson("tsconfig.json").include, "tsconfig.json", "package.json"], () => {
    run("tsc");
    chmodSync(readJson("package.json").bin.lakegate, 0o755);
  });
  unlessCurrent("dist/console", ["clients/console", "lib", "scripts/bundle-console.js", "package.json"], () =>
    run("node", "scripts/bundle-console.js"),
  );
}

const steps = [install, generate, compile];
const last = steps.findIndex((step) => step.name === (process.argv[2] ?? "compile"));
if (last < 0) {
  console.error("Usage: build.js [install | generate | compile]");
  process.exit(2);
}
for (const step of steps.slice(0, last + 1)) step();
