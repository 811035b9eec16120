// Bundles clients/console into dist/console. build.js runs it, from the project's root.
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const SOURCE = "clients/console";
const OUTPUT = "dist/console";

const { metafile } = await build({
  entryPoints: [`${SOURCE}/main.tsx`, `${SOURCE}/style.css`],
  outdir: OUTPUT,
  bundle: true,
  minify: true,
  format: "iife",
  target: "es2023",
  metafile: true,
  legalComments: "none",
  banner: { js: "// The licences of the libraries in this file are in licenses.txt beside it." },
  logLevel: "warning",
});
cpSync(`${SOURCE}/static`, OUTPUT, { recursive: true });

// The libraries are not installed with the package, so their licences travel with the bundle.
const folders = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [
    `${name} ${version}: ${license}`,
    ...files.map((file) => readFileSync(join(folder, file), "utf8")),
  ].join("\n\n");
});
writeFileSync(join(OUTPUT, "licenses.txt"), `${notices.join(`\n\n${"-".repeat(80)}\n\n`)}\n`);
