import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { addressIn, Catalogs, DEFAULT_CATALOG } from "../../lib/catalog/catalogs.ts";
import { RestCatalog } from "../../lib/catalog/rest.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { encodePuffinVectors } from "../../lib/iceberg/deletes/puffin.ts";
import { IcebergFormat } from "../../lib/iceberg/format.ts";
import { LocalStorage } from "../../lib/storage/local.ts";
import { positionsOf } from "../../lib/table/positions.ts";
import { python } from "./python.ts";

export const field = (id, name, type, more = {}) => ({
  id,
  name,
  type: typeof type === "string" ? { kind: type } : type,
  nullable: true,
  ...more,
});

export const ID_AND_V = [field(1, "id", "long"), field(2, "v", "string")];

export async function temporaryFolder() {
  const folder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-iceberg-")));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

/** The system's environment with a clock that a test can move ahead. */
function movableClock() {
  let aheadMs = 0;
  return {
    ...systemEnvironment,
    now: () => Date.now() + aheadMs,
    skip(ms) {
      aheadMs += ms;
    },
  };
}

export function changeOf(parts = {}) {
  const record = { formatVersion: 1, commitId: crypto.randomUUID(), blindAppend: false, members: [] };
  return { operation: "append", dataChange: true, added: [], removed: [], masked: [], record, ...parts };
}

const POSITION_DELETES = `
location, uri, positions = args
fields = [("file_path", pa.string(), 2147483546), ("pos", pa.int64(), 2147483545)]
schema = pa.schema(pa.field(name, kind, False, {"PARQUET:field_id": str(id)}) for name, kind, id in fields)
pq.write_table(pa.table([[uri] * len(positions), positions], schema), location)`;

/** A table of `id bigint, v string` unless told otherwise, driven through `TableLog` as a coordinator would. */
export class TestTable {
  static async create({ fields = ID_AND_V, partitionBy = [], properties = {}, ...options } = {}) {
    const location = join(await temporaryFolder(), "table");
    const name = `test.t${crypto.randomUUID().slice(0, 8)}`;
    const { format, catalogs } = new TestTable({ location }, options);
    const definition = { name, location, fields, partitionBy, properties };
    if (catalogs.all.size === 0) return new TestTable(await format.create(definition), options);
    const place = catalogs.place(DEFAULT_CATALOG, name);
    return new TestTable(addressIn(place, await place.catalog.create(name, format, definition)), options);
  }

  static async register(location, options = {}) {
    return new TestTable(await new TestTable({ location }, options).format.discover(location), options);
  }

  /** It is in the catalog that `openCatalog(parts)` gives, or in the one at `restCatalog.uri`, or else in Lakegate's. */
  constructor(
    address,
    { storage = new LocalStorage(), environment = movableClock(), restCatalog, openCatalog } = {},
  ) {
    const { uri: url, headers, ...options } = restCatalog ?? {};
    const parts = { storage, environment };
    const outside = restCatalog
      ? new RestCatalog({ name: DEFAULT_CATALOG, url, options, headers }, parts)
      : openCatalog?.(parts);
    this.catalogs = new Catalogs(outside ? [[DEFAULT_CATALOG, outside]] : []);
    this.address = address;
    this.root = address.location;
    this.storage = storage;
    this.environment = environment;
    this.outside = { restCatalog, openCatalog };
    this.format = new IcebergFormat({ ...parts, catalogs: this.catalogs });
    this.log = this.format.open(address);
  }

  /** The same table as another process sees it. */
  reopen(options = {}) {
    return new TestTable(this.address, { ...this.outside, ...options });
  }

  /** A file that only metadata knows. */
  async imaginaryFile(name, { values = [], rowCount = 1, columns = new Map() } = {}) {
    const { spec } = (await this.log.latest()).layout;
    return { path: `data/${name}.parquet`, sizeBytes: 100, rowCount, partition: { spec, values }, columns };
  }

  /** Written by pyarrow, so without field ids. */
  async file(name, rows, { schema = "id bigint, v string", ...more } = {}) {
    const file = await this.imaginaryFile(name, { rowCount: rows.length, ...more });
    await python.writeParquet(join(this.root, file.path), schema, rows);
    return { ...file, sizeBytes: (await this.storage.stat(join(this.root, file.path))).sizeBytes };
  }

  async live(name) {
    return (await this.log.latest()).files.get(`data/${name}.parquet`);
  }

  /** Deletes positions of a live file in the way that the table's format version asks for. */
  async mask(name, positions) {
    const file = await this.live(name);
    const path = `data/${crypto.randomUUID()}-deletes`;
    const location = join(this.root, path);
    let vector: unknown;
    if ((await this.log.latest()).layout.deleteEncoding === "puffin") {
      const puffin = encodePuffinVectors([{ uri: file.uri, positions: positionsOf(positions) }]);
      await this.storage.put(location, puffin.bytes);
      [vector] = puffin.vectors;
    } else {
      await python.run(POSITION_DELETES, [location, file.uri, positions]);
    }
    const { sizeBytes: fileSizeBytes } = await this.storage.stat(location);
    return {
      file,
      rowCount: file.rowCount,
      deletes: { path, fileSizeBytes, rowCount: positions.length, vector },
    };
  }

  async commit(parts) {
    const outcome = await (await this.log.prepare(await this.log.latest(), changeOf(parts))).publish();
    if (outcome.kind !== "committed")
      throw new Error(`the commit was ${outcome.kind}`, { cause: outcome.cause });
    return outcome.step;
  }

  async append(name, rows, options) {
    return this.commit({ added: [await this.file(name, rows, options)] });
  }

  async metadata() {
    return (await this.log.state()).metadata;
  }

  update(...updates) {
    return this.commitUpdates({ requirements: [], updates });
  }

  /** Commits as a REST client would, and gives the table's state. */
  commitUpdates(request) {
    return this.#publish(async (base) => (await this.log.planUpdates(base, request))?.request);
  }

  async expire(sinceMs, dryRun = false) {
    const commit = (request) => this.#publish(() => request);
    return this.log.retention.expire(await this.log.latest(), sinceMs, { dryRun, commit });
  }

  /** Again after a lost race. */
  async #publish(requestFor) {
    for (;;) {
      const base = await this.log.latest();
      const request = await requestFor(base);
      if (!request) return base.state;
      const outcome = await (await this.log.prepareUpdates(base, request)).publish();
      if (outcome.kind === "applied") return outcome.state;
      if (outcome.kind !== "lost") throw outcome.cause;
    }
  }

  /** As PyIceberg reads them. */
  async rows(where) {
    return python.icebergRows((await this.log.state()).metadataLocation, { where });
  }

  /** Runs Python with `t` as the table in PyIceberg. What it commits becomes the table's next metadata file. */
  async inPyIceberg(code, args) {
    const { metadataLocation } = await this.log.state();
    const next = `${this.root}/metadata/v${Number(/(\d+)[^/]*$/.exec(metadataLocation.split("/").pop())[1]) + 1}`;
    return python.run(
      `${CATALOG}
t = catalog.register_table("test.t", args["current"])
${dedent(code)}
if t.metadata_location != args["current"]:
    shutil.copy(t.metadata_location.removeprefix("file://"), args["next"])
for name in set(glob.glob(args["root"] + "/metadata/0*.metadata.json")) - {args["current"]}:
    os.remove(name)`,
      { ...args, root: this.root, current: metadataLocation, next: `${next}.metadata.json` },
    );
  }
}

/** Python that makes `catalog`, an empty catalog of PyIceberg's own with the namespace `test`. */
export const CATALOG = `
import glob, os, shutil
from pyiceberg.catalog.sql import SqlCatalog
catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=args["root"])
catalog.create_namespace("test")`;

export function dedent(code) {
  const [indent] = /^ */.exec(code.replace(/^\n+/, ""));
  return code.replaceAll(new RegExp(`^${indent}`, "gm"), "");
}

/** What a commit did, as `+added`, `-removed` and `~masked` file names. */
export function describeChanges({ changes }) {
  const name = (file) => file.path.replace(/^data\/|\.parquet$/g, "");
  return changes
    .map(({ before, after }) => `${before && after ? "~" : after ? "+" : "-"}${name(after ?? before)}`)
    .sort();
}
