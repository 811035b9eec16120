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
  // It knows the server only by the public API. The rest is text and arithmetic that need no Node.
  "clients/console/": ["lib/gen/", "lib/collections.ts", "lib/conflict-words.ts", "lib/words.ts"],
};

/** The coordinator's folders, from the top. Each imports only those below it, and only the first two know protos. */
const LAYERS = ["api", "operations", "tables", "engine", "rules"].map(
  (name) => `services/coordinator/${name}/`,
);
const COORDINATOR_ENTRY = "services/coordinator/server.ts";

const FORMAT_USERS = [
  "lib/catalog/",
  "services/coordinator/tables/formats.ts",
  "services/rewriter/delete-encoders.ts",
];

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
  const [layer, targetLayer] = [file, target].map((path) =>
    LAYERS.findIndex((each) => path.startsWith(each)),
  );
  if (part === "services/coordinator/" && layer < 0 && file !== COORDINATOR_ENTRY)
    return "it lies in no layer";
  if (layer >= 0 && partOf(target) === part && targetLayer < layer)
    return `${LAYERS[layer]} may import only the layers below it`;
  if (layer > 1 && target.startsWith("lib/gen/")) return `${LAYERS[layer]} knows no protos`;
  for (const [format, users] of Object.entries(IMPORTED_ONLY_BY)) {
    if (target.startsWith(format) && !isWithin(file, [format, ...users])) {
      return `${format} is imported only by ${users.join(", ")}`;
    }
  }
  return undefined;
}

process.chdir(process.argv[2] ?? fileURLToPath(new URL("..", import.meta.url)));
const files = ["cli", "clients/console", "clients/typescript", "lib", "services"]
  .filter(existsSync)
  .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`))
  .filter((path) => /\.[cm]?[jt]sx?$/.test(path) && !path.endsWith(".test.ts"));

const importsOf = new Map(
  files.map((file) => [
    file,
    [...readFileSync(file, "utf8").matchAll(RELATIVE_IMPORT)].map(([, specifier]) =>
      posix.join(posix.dirname(file), specifier),
    ),
  ]),
);

const faults = files.flatMap((file) =>
  importsOf.get(file).flatMap((target) => {
    const rule = brokenRule(file, target);
    return rule ? [`${file} imports ${target}, but ${rule}`] : [];
  }),
);

// Imports of types count too: a reader has to follow them as well.
const finished = new Set();
function findCycles(file, way) {
  if (way.includes(file))
    faults.push(`These import each other: ${[...way.slice(way.indexOf(file)), file].join(" -> ")}`);
  else if (!finished.has(file)) {
    for (const target of new Set(importsOf.get(file))) findCycles(target, [...way, file]);
    finished.add(file);
  }
}
for (const file of files) if (!file.startsWith("lib/gen/")) findCycles(file, []);

if (files.length === 0) faults.push(`There are no sources in ${process.cwd()}`);
for (const fault of faults) console.error(fault);
if (faults.length > 0) process.exit(1);
console.log(`The imports of ${files.length} files point the right way, and form no cycle.`);
