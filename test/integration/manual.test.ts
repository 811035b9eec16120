import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { Lake } from "../support/lake.ts";
import { projectPath } from "../support/worker.ts";

const MANUAL = readdirSync(projectPath("docs"))
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);
const OTHERS = [
  "README.md",
  "CHANGELOG.md",
  "CONTRIBUTING.md",
  "test/README.md",
  "examples/change-stream/README.md",
  "examples/kafka-mirror/README.md",
];

const read = (page: string) => readFileSync(projectPath(page), "utf8");
const prose = (page: string) => read(page).replace(/^ *```[\s\S]*?^ *```/gm, "");
const anchorsOf = (page: string) =>
  Array.from(prose(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link leads to a file and a heading", () => {
  const links = [...MANUAL, ...OTHERS].flatMap((page) =>
    Array.from(prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g), ([, path, anchor]) => ({
      page,
      target: path ? join(dirname(page), path) : page,
      anchor,
    })),
  );
  expect(links.length).toBeGreaterThan(100);
  expect(
    links.filter(
      ({ target, anchor }) =>
        !existsSync(projectPath(target)) || (anchor && !anchorsOf(target).includes(anchor)),
    ),
  ).toEqual([]);
});

test("the README lists every page", () => {
  expect(MANUAL.filter((page) => !read("README.md").includes(`](${page})`))).toEqual([]);
});

test("the first hour works when it is pasted", async () => {
  const lake = await Lake.start();
  onTestFinished(() => lake.stop());
  const blocks = Array.from(
    read("docs/first-hour.md").matchAll(/^```sh\n([\s\S]*?)^```/gm),
    ([, block]) => block,
  );
  // npx would only find this same program, a second later each time.
  const script = ["set -e", 'npx() { shift; node dist/cli/bin.cjs "$@"; }', ...blocks].join("\n");
  const env = { ...process.env, LAKEGATE_SERVER: lake.server.address, TMPDIR: lake.warehouse };
  const { stdout, stderr } = await promisify(execFile)("bash", ["-c", script], { cwd: projectPath(""), env });
  expect(stderr.match(/^error: \w+/gm)).toEqual(["error: CONCURRENT_DELETE_DELETE"]);
  const rows = stdout.slice(stdout.lastIndexOf("id  status")).match(/^ *\d .*/gm);
  expect(rows?.map((row) => row.trim().split(/ +/).join()).sort()).toEqual([
    "1,paid,19.99",
    "3,sent,42.5",
    "4,new,7",
    "5,new,3.25",
  ]);
});
