import { execFile } from "node:child_process";
import { randomInt } from "node:crypto";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { tableFromArrays, tableToIPC } from "apache-arrow";
import { ConflictError, TableFormat } from "../../dist/clients/typescript/index.js";

const COUNTERS = 8;
/** Older tokens are deleted, so that the table stays one size. */
const KEPT_TOKENS = 50;
const RETENTION_SECONDS = 120n;
const PYTHON = fileURLToPath(new URL("../../.tools/python/bin/python", import.meta.url));
const READERS = fileURLToPath(new URL("../../test/python", import.meta.url));

function rowsOf(ids) {
  const columns = { id: BigInt64Array.from(ids, BigInt), v: new BigInt64Array(ids.length) };
  return { source: { case: "arrowIpc", value: tableToIPC(tableFromArrays(columns), "stream") } };
}

/**
 * A table of counters and tokens, and what it must hold. A write that is lost or lands twice leaves a counter
 * wrong, or a token missing or doubled, for good.
 */
export class SoakTable {
  #send;
  #counters = new Array(COUNTERS).fill(0);
  #tokens = new Set();
  #nextToken = COUNTERS;
  #version = 0n;
  #epoch = 0n;
  #fence;

  /** `send(service, method, request)` repeats a call until it has a definite answer. */
  constructor({ name, format, properties }, send) {
    Object.assign(this, { name, format, properties });
    this.#send = (service, method, request) => send(service, method, { table: name, ...request });
  }

  async create() {
    const format = this.format === "delta" ? TableFormat.DELTA : TableFormat.ICEBERG;
    await this.#send("tables", "createTable", {
      format,
      schema: "id bigint, v bigint",
      properties: this.properties,
    });
    await this.#write("append", { rows: rowsOf([...this.#counters.keys()]) });
    ({ fence: this.#fence } = await this.#send("writers", "openWriter", { writer: "soak" }));
  }

  async increment(more = {}) {
    const id = randomInt(COUNTERS);
    await this.#write("update", { where: `id = ${id}`, set: { v: "v + 1" }, ...more });
    this.#counters[id]++;
  }

  /** From a version that is not quite the newest, so it conflicts or is rebased. */
  async incrementInTransaction() {
    const readVersion = this.#version > 2n ? this.#version - 1n : this.#version;
    await this.increment({ readVersion }).catch((error) => {
      if (!(error instanceof ConflictError)) throw error;
    });
  }

  async replaceToken() {
    const token = this.#nextToken++;
    await this.#write("append", { rows: rowsOf([token]) });
    this.#tokens.add(token);
    const old = [...this.#tokens].slice(0, -KEPT_TOKENS);
    if (old.length === 0) return;
    for (const each of old) this.#tokens.delete(each);
    const { rowsDeleted } = await this.#write("delete", { where: `id IN (${old})` });
    if (rowsDeleted !== BigInt(old.length))
      throw new Error(`${this.name} had ${rowsDeleted} rows for the tokens ${old}`);
  }

  /** One call at a time. */
  async commitEpoch() {
    const [token, epoch] = [this.#nextToken++, { writer: "soak", fence: this.#fence, epoch: ++this.#epoch }];
    await this.#send("writers", "prepare", { ...epoch, rows: rowsOf([token]) });
    await this.#send("writers", "commitPrepared", epoch);
    this.#tokens.add(token);
  }

  async maintain() {
    await this.#send("maintenance", "optimize", {});
    await this.#send("maintenance", "vacuum", { retention: { seconds: RETENTION_SECONDS }, force: true });
  }

  /** By delta-rs or PyIceberg, while nothing is being written. */
  async verify() {
    const { table } = await this.#send("tables", "getTable", {});
    const code = `import json, sys, readers; print(json.dumps(readers.${this.format}_rows(sys.argv[1])))`;
    const location = this.format === "delta" ? table.location : table.metadataLocation;
    const { stdout } = await promisify(execFile)(PYTHON, ["-c", code, location], { cwd: READERS });
    const tokens = [...this.#tokens].sort((left, right) => left - right).map((token) => [token, 0]);
    const [found, expected] = [JSON.parse(stdout), [...this.#counters.entries(), ...tokens]].map((rows) =>
      JSON.stringify(rows),
    );
    if (found !== expected) throw new Error(`${this.name} holds ${found}, not ${expected}`);
    return table.version;
  }

  async #write(method, request) {
    const reply = await this.#send("statements", method, request);
    if (reply.version > this.#version) this.#version = reply.version;
    return reply;
  }
}
