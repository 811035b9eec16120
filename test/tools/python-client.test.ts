import { appendFile, mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { certificateAuthority } from "../support/certificates.ts";
import { Lake } from "../support/lake.ts";
import { temporaryFolder } from "../support/processes.ts";
import { CLIENT_PYTHON, runProgram } from "../support/programs.ts";
import { python } from "../support/python.ts";
import { projectPath } from "../support/worker.ts";

const lake = await Lake.start();
const env = { LAKEGATE_SERVER: lake.server.address };
beforeAll(async () => void (await runProgram("bash", ["scripts/install-python-client.sh"])));
afterAll(() => lake.stop());

const example = (name: string, ...args: string[]) =>
  runProgram(CLIENT_PYTHON, [`examples/python/${name}`, ...args], env);
const rowsOf = async (name: string) =>
  python.deltaRows((await lake.client.tables.getTable({ table: name })).table.location);

test("the installed client passes its own tests", async () => {
  const authority = await certificateAuthority(await temporaryFolder());
  const { certFile, keyFile } = await authority.issue("server", "IP:127.0.0.1");
  const secured = await Lake.start({ tlsCert: certFile, tlsKey: keyFile });
  onTestFinished(() => secured.stop());
  const tls = { LAKEGATE_TEST_TLS_SERVER: secured.server.address, LAKEGATE_TEST_TLS_CA: authority.certFile };
  const args = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "clients/python/tests"];
  expect(await runProgram(CLIENT_PYTHON, args, { ...env, ...tls })).toMatch(/^\d+ passed/m);
});

test("the frames example", async () => {
  expect(await example("frames.py")).toMatch(/1 +open +19\.99\n +3 +open +7\.50\n$/);
  expect(await rowsOf("python.orders")).toEqual([
    [1, "open", 19.99],
    [2, "paid", 5],
    [3, "open", 7.5],
  ]);
});

test("the transfer example", async () => {
  expect(await example("transfer.py")).toContain("3 of 4 transfers");
  expect(await rowsOf("python.accounts")).toEqual([
    [1, 10],
    [2, 90],
  ]);
});

test("the resume example", async () => {
  const path = join(await temporaryFolder(), "log");
  for (const text of ["one\ntw", "o\n"]) {
    await appendFile(path, text);
    await example("resume.py", path);
  }
  expect(await rowsOf("python.lines")).toEqual([
    [0, "one"],
    [4, "two"],
  ]);
});

test("the Spark example commits each batch once, though Spark repeats one", async () => {
  const folder = await temporaryFolder();
  const [input, checkpoint] = [join(folder, "input"), join(folder, "checkpoint")];
  const arrive = (id: number) =>
    writeFile(
      join(input, `${id}.json`),
      JSON.stringify({ id, kind: "click", seen_at: "2026-03-01T09:00:00Z" }),
    );
  const clientPackages = await runProgram(CLIENT_PYTHON, [
    "-c",
    "import site; print(site.getsitepackages()[0])",
  ]);
  const sparkPython = projectPath(".tools/spark/bin/python");
  const job = () =>
    runProgram(sparkPython, ["examples/spark/foreach_batch.py", input, checkpoint], {
      ...env,
      PYTHONPATH: clientPackages.trim(),
      PYSPARK_PYTHON: sparkPython,
      PYSPARK_SUBMIT_ARGS: [
        "--master local[2] --conf spark.ui.enabled=false",
        `--conf spark.sql.warehouse.dir=${folder}/warehouse --driver-java-options -XX:TieredStopAtLevel=1 pyspark-shell`,
      ].join(" "),
      SPARK_HOME: undefined,
      SPARK_LOCAL_IP: "127.0.0.1",
      SPARK_LOCAL_HOSTNAME: "localhost",
    });
  await mkdir(input);
  await arrive(1);
  expect(await job()).toContain("Batch 0 committed");
  // As if the driver had died between Lakegate's commit and Spark's own.
  await rm(join(checkpoint, "commits"), { recursive: true });
  await arrive(2);
  expect(await job()).toMatch(/Batch 0 had already committed\nBatch 1 committed/);
  expect(await rowsOf("spark.events")).toEqual(
    [1, 2].map((id) => [id, "click", "2026-03-01T09:00:00.000000Z"]),
  );
});
