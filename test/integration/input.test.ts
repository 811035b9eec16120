import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { certificateAuthority } from "../support/certificates.ts";
import { runCli } from "../support/cli.ts";
import { DELTA_COPY, Lake, TestTable } from "../support/lake.ts";
import { python } from "../support/python.ts";

const lake = await Lake.start();
const folder = await mkdtemp(join(tmpdir(), "lakegate-input-"));
afterAll(async () => {
  await lake.stop();
  await rm(folder, { recursive: true });
});

const lakegate = (line: string, input?: string) =>
  runCli(line.split(" "), { input, cwd: folder, env: { LAKEGATE_SERVER: lake.server.address } });

test.each([
  ["delta", "arrow", "string"],
  ["delta", "parquet", "string"],
  ["iceberg", "parquet", "uuid"],
] as const)("a data frame's types reach %s from %s", async (format, form, uuidType) => {
  const id = "f47ac10b-58cc-4372-a567-0e02b2c3d479";
  await python.run(
    `
    import uuid, pyarrow.feather
    frame = pa.table({
        'id': pa.array([uuid.UUID(args[0]).bytes], pa.uuid()),
        'kind': pa.array(['a']).dictionary_encode(),
        'at': pa.array([1_772_355_600_000_001_000], pa.timestamp('ns', 'Europe/Berlin')),
        'local': pa.array([1000], pa.timestamp('ns')),
        'n': pa.array([255], pa.uint8())})
    pq.write_table(frame, args[1] + '.parquet')
    pyarrow.feather.write_feather(frame, args[1] + '.arrow')`,
    [id, join(folder, "frame")],
  );
  const name = `frames.${format}_${form}`;
  const { stdout, stderr } = await lakegate(`create ${name} --format ${format} --from frame.${form} --json`);
  expect(stderr).toBe("");
  const { table } = JSON.parse(stdout);
  expect(table.schema).toMatch(
    new RegExp(`^id ${uuidType}, kind string, at timestamp, local timestamp_ntz, n \\w*int$`),
  );
  expect(await new TestTable(lake, { ...DELTA_COPY, format }, name, table.location, "").rows()).toEqual([
    [id, "a", "2026-03-01T09:00:00.000001Z", "1970-01-01T00:00:00.000001", 255],
  ]);
});

test("a spreadsheet's export is merged, with a note of what was decided", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "1.00"]]], { schema: "id bigint, total decimal(9,2)" });
  const text = "Report;;\n;;\nTotal;ID;day\n1.234,50;1;03/04/2026\n";
  const merge = `merge ${table.name} - --on id --evolve-schema`;
  expect(await lakegate(merge, text)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--date-order"),
  });
  const { code, stderr } = await lakegate(`${merge} --date-order dmy --json`, text);
  expect({ code, ...JSON.parse(stderr) }).toMatchObject({
    code: 0,
    notes: [
      expect.stringContaining("header on line 3"),
      expect.stringContaining("decimal commas in column total"),
    ],
  });
  expect(await table.rows()).toEqual([[1, "1234.50", "2026-04-03"]]);
});

test("Windows-1252 changes nothing until --encoding names it", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a"]]]);
  await writeFile(join(folder, "excel.csv"), "id,v\r\n2,Zo\xeb \x80\r\n", "latin1");
  for (const command of [`overwrite ${table.name}`, "create shop.excel --from", "commit"]) {
    const refused = { code: 1, stderr: expect.stringMatching(/BAD_FILE.*--encoding/) };
    expect(await lakegate(`${command} excel.csv`)).toMatchObject(refused);
  }
  expect([await table.version(), await table.rows()]).toEqual([1n, [[1, "a"]]]);
  await expect(lake.client.tables.getTable({ table: "shop.excel" })).rejects.toThrow("TABLE_NOT_FOUND");

  await lakegate(`overwrite ${table.name} excel.csv --encoding windows-1252`);
  expect(await table.rows()).toEqual([[2, "Zoë €"]]);
  const request = await lakegate("commit excel.csv --encoding windows-1252");
  expect(request.stderr).toContain("is not a commit request");
});

test("a mistyped table gets a suggestion", async () => {
  await lake.client.tables.createTable({ table: "shop.orders", schema: "id int" });
  expect((await lakegate("scan shop.ordrs")).stderr).toContain("Did you mean shop.orders?");
});

test("the command line shows a token and a certificate, and ignores the server's own variables", async () => {
  const authority = await certificateAuthority(folder);
  const [own, job] = [await authority.issue("server", "DNS:localhost"), await authority.issue("job")];
  const token = "a-token-that-is-long-enough-0123456789";
  const authFile = join(folder, "auth.json");
  await writeFile(authFile, JSON.stringify({ tokens: [{ principal: "job", token, read: ["*"] }] }));
  const secured = await Lake.start({
    authFile,
    tlsCert: own.certFile,
    tlsKey: own.keyFile,
    tlsClientCa: authority.certFile,
  });
  onTestFinished(() => secured.stop());
  const env = {
    LAKEGATE_SERVER: secured.server.address.replace("127.0.0.1", "localhost"),
    LAKEGATE_TLS_CERT: own.certFile,
  };
  const tables = (...flags: string[]) => runCli(["tables", ...flags], { env });
  const certified = ["--tls-cert", job.certFile, "--tls-key", job.keyFile];
  const trusting = ["--tls-ca", authority.certFile];
  const outcomes = await Promise.all([
    tables(...trusting, ...certified, "--token", token),
    tables(...trusting, "--token", token),
    tables("--token", token),
    tables("--tls", "--token", token),
  ]);
  expect(outcomes).toMatchObject([
    { code: 0 },
    ...["No TLS connection", "add --tls", "No TLS connection"].map((hint) => ({
      code: 1,
      stderr: expect.stringContaining(hint),
    })),
  ]);
});
