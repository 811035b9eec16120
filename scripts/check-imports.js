// Usage: check-imports.js [ROOT]
// Fails if an import points the wrong way. Tests may import anything.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { fileURLToPath } from "node:url";

/** What each part may import, besides itself. The first entry that holds a file is its part. */
const MAY_IMPORT = {
  "cli/": ["clients/typescript/", "services/", "lib/"],
  "services/coordinator/": ["lib/"],
  "services/rewriter/": ["lib/"],
  "services/": ["lib/"],
  "lib/": [],
  "clients/typescript/": ["lib/gen/"],
};

const FORMAT_USERS = ["services/coordinator/tables/formats.ts", "services/rewriter/delete-encoders.ts"];

/** The only code outside a table format that may know which format it holds. */
const IMPORTED_ONLY_BY = {
  "lib/delta/": FORMAT_USERS,
  "lib/iceberg/": [...FORMAT_USERS, "services/coordinator/api/iceberg-rest/"],
};

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'`](\.\.?\/[^"'`]*)["'`]/g;

const isWithin = (path, places) =>
  places.some((place) => (place.endsWith("/") ? path.startsWith(place) : path === place));
const partOf = (path) => Object.keys(MAY_IMPORT).find((part) => path.startsWith(part));

function brokenRule(file, target) {
  const part = partOf(file);
  if (partOf(target) !== part && !isWithin(target, MAY_IMPORT[part])) {
    return `${part} may import only ${["itself", ...MAY_IMPORT[part]].join(", ")}`;
  }
  for (const [format, users] of Object.entries(IMPORTED_ONLY_BY)) {
    if (target.startsWith(format) && !isWithin(file, [format, ...users])) {
      return `${format} is imported only by ${users.join(", ")}`;
    }
  }
  return undefined;
}

process.chdir(process.argv[2] ?? fileURLToPath(new URL("..", import.meta.url)));
const files = ["cli", "clients/typescript", "lib", "services"]
  .filter(existsSync)
  .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`))
  .filter((path) => /\.[cm]?[jt]s$/.test(path) && !path.endsWith(".test.ts"));

const faults = files.flatMap((file) =>
  [...readFileSync(file, "utf8").matchAll(RELATIVE_IMPORT)].flatMap(([, specifier]) => {
    const target = posix.join(posix.dirname(file), specifier);
    const rule = brokenRule(file, target);
    return rule ? [`${file} imports ${target}, but ${rule}`] : [];
  }),
);
if (files.length === 0) faults.push(`There are no sources in ${process.cwd()}`);
for (const fault of faults) console.error(fault);
if (faults.length > 0) process.exit(1);
console.log(`The imports of ${files.length} files point the right way.`);
