import { mkdtemp, readFile, realpath, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { Damage } from "../../lib/codecs/damage.js";
import { Database } from "../../lib/duckdb/database.ts";
import { readParquet, sqlString } from "../../lib/duckdb/sql.ts";
import { hasReason } from "../../lib/errors.ts";
import { NotedSelection } from "../../lib/transcode/selection.ts";
import type { Selection } from "../../lib/transcode/source.ts";
import type { SourceColumn } from "../../lib/transcode/source-column.ts";
import { ALL_ROWS, transcode, withSource } from "../../lib/transcode/transcode.ts";
import { python } from "./python.ts";

type Encoding = "orc" | "avro";

const FOUND_BY_DUCKDB = /invalid string encoding|Map keys must be unique/i;

/** Numbers from 0 up to 1, the same for one seed. */
export function randomOf(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) | 0;
    return (state >>> 0) / 2 ** 32;
  };
}

/** pyarrow reads every ORC timestamp as nanoseconds. */
function inNanoseconds(column: SourceColumn): SourceColumn {
  const { kind } = column.type;
  const type =
    kind === "timestamp" || kind === "timestamp_ntz" ? { kind: `${kind}_ns` as const } : column.type;
  return { ...column, type, children: column.children.map(inNanoseconds) };
}

function isReadable({ type, children }: SourceColumn): boolean {
  return (
    type.kind !== "unreadable" &&
    children.every(isReadable) &&
    (type.kind !== "struct" || children.length > 0)
  );
}

/** Reads ORC and Avro files as a rewriter does, through DuckDB, in a folder of its own. */
export class Transcoding {
  readonly folder: string;
  readonly #database: Database;

  private constructor(folder: string, database: Database) {
    this.folder = folder;
    this.#database = database;
  }

  static async start(): Promise<Transcoding> {
    const folder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-transcode-")));
    return new Transcoding(folder, await Database.open({ allowedFolders: [folder], threads: 1 }));
  }

  async stop(): Promise<void> {
    await this.#database.close();
    await rm(this.folder, { recursive: true, force: true });
  }

  /** Gives what DuckDB read, as a Parquet file that lasts until the next call, and which rows those are. */
  async read(path: string, encoding: Encoding, wanted: Selection = ALL_ROWS) {
    const [plain, copy] = [join(this.folder, "plain.parquet"), join(this.folder, "copy.parquet")];
    const { ranges, rowCount } = await this.#transcode(path, encoding, wanted, plain);
    const query = `COPY (FROM ${readParquet([plain])}) TO ${sqlString(copy)} (FORMAT parquet, PRESERVE_ORDER true)`;
    await this.#database.session(({ connection }) => connection.run(query));
    return { copy, ranges, rowCount };
  }

  async #transcode(path: string, encoding: Encoding, wanted: Selection, target: string) {
    const selection = new NotedSelection(wanted);
    const rowCount = await withSource(path, encoding, (source) => {
      const columns = source.columns
        .filter(isReadable)
        .map((each) => (encoding === "orc" ? inNanoseconds(each) : each));
      return transcode(source, columns, selection, target, new AbortController().signal);
    });
    return { ranges: selection.ranges, rowCount };
  }

  async randomOrc(seed: number, rowCount: number): Promise<string> {
    const path = join(this.folder, "random.orc");
    await python.run("import orc_files; orc_files.write_random(*args)", [path, seed, rowCount]);
    return path;
  }

  /** All of the file, and then some groups of its rows, must be as pyarrow reads them. */
  async expectAsPyarrow(path: string, seed: number): Promise<void> {
    const random = randomOf(seed);
    for (const wanted of [ALL_ROWS, { takesAll: false, tested: [], takes: () => random() < 0.4 }]) {
      const { copy, ranges } = await this.read(path, "orc", wanted);
      const found = await python.run("import orc_files; result = orc_files.differences(*args)", [
        path,
        copy,
        ranges.map(({ start, rowCount }) => [start, rowCount]),
      ]);
      expect(found, `seed ${seed}, ${wanted.takesAll ? "all" : "some"} rows`).toEqual([]);
    }
  }

  /**
   * Damages copies of a file. Each must be refused as damaged or by a feature's name, or give a file that is no larger
   * than so few bytes can stand for. Gives how many were refused.
   */
  async fuzz(path: string, encoding: Encoding, seed: number, rounds: number): Promise<number> {
    const [original, random] = [await readFile(path), randomOf(seed)];
    const [damaged, plain] = [join(this.folder, "damaged"), join(this.folder, "plain.parquet")];
    const below = (limit: number): number => Math.floor(random() * limit);
    let refused = 0;
    for (let round = 0; round < rounds; round++) {
      let bytes = Buffer.from(original);
      // Half of the blows land near the ends, where the metadata is.
      const near = Math.min(bytes.length, 600);
      const at = [below(bytes.length), encoding === "orc" ? bytes.length - 1 - below(near) : below(near)][
        round % 2
      ];
      const blow = below(5);
      if (blow === 0) bytes[at] ^= 1 << below(8);
      else if (blow === 1) bytes[at] = below(256);
      else if (blow === 2)
        bytes.fill(random() < 0.5 ? 0 : 255, at, Math.min(bytes.length, at + 1 + below(12)));
      else if (blow === 3) bytes = Buffer.concat([bytes.subarray(0, at), bytes.subarray(at + 1 + below(9))]);
      else bytes = bytes.subarray(0, at);
      await writeFile(damaged, bytes);
      const wanted = round % 3 ? ALL_ROWS : { takesAll: false, tested: [], takes: () => random() < 0.5 };
      try {
        await this.read(damaged, encoding, wanted);
        expect((await stat(plain)).size).toBeLessThan(1000 * original.length);
      } catch (error) {
        if (
          !(error instanceof Damage) &&
          !FOUND_BY_DUCKDB.test(String(error)) &&
          !hasReason(error, "UNSUPPORTED_FEATURE")
        )
          throw new Error(`seed ${seed}, round ${round}`, { cause: error });
        refused++;
      }
    }
    return refused;
  }
}
