import { LakegateError, unsupported } from "../../errors.ts";
import type { Storage } from "../../storage/storage.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import type { TableState } from "./catalog.ts";
import {
  fileNumber,
  findOtherTable,
  type Header,
  isOfChain,
  isOfOtherTable,
  listMetadataFiles,
  loggedUris,
  nameOf,
  readHeaders,
  readMetadataFile,
} from "./metadata-files.ts";
import type { Takeover } from "./takeover.ts";

/** The metadata files in a table's folder that its catalog did not put there. */
export class Neighbours {
  readonly #storage: Storage;
  readonly #root: string;
  readonly #takeover: Takeover | undefined;
  /** Of the files in the last full listing. A metadata file never changes. */
  #headers = new Map<string, Header>();
  /** The last full check failed, or is still at work. */
  #isInDoubt = false;

  /** `takeover` is absent if the catalog is not Lakegate's own. */
  constructor(storage: Storage, root: string, takeover?: Takeover) {
    this.#storage = storage;
    this.#root = root;
    this.#takeover = takeover;
  }

  /** Catalogs number their files with five digits, so this lists few besides those that the old one has added. */
  async assertUndiverged(state: TableState): Promise<void> {
    const { foreignNumber, origin } = this.#takeover ?? {};
    if (foreignNumber === undefined && !this.#isInDoubt) return;
    const prefix = padded((foreignNumber ?? 0) + 1).slice(0, -3);
    const after = padded(origin ? fileNumber(origin.name) : (foreignNumber ?? 0));
    const names = await listMetadataFiles(this.#storage, this.#root, { prefix, after });
    const isNew = (name: string): boolean => name !== origin?.name && !this.#headers.has(name);
    if (this.#isInDoubt || names.some(isNew)) await this.#headsAmong(await this.#strangers(state), state);
  }

  async otherHeads(state: TableState): Promise<TableMetadata[]> {
    const strangers = await this.#strangers(state);
    const other = await findOtherTable(this.#storage, this.#root, strangers, state.metadata["table-uuid"]);
    const heads = await this.#headsAmong(strangers, state);
    if (!other) return heads;
    throw unsupported(
      "a shared folder",
      `forbids deleting files: metadata/${other.name} belongs to another table in ${this.#root}`,
    );
  }

  /** The files that are not known to be of the catalog's own line. */
  async #strangers(state: TableState): Promise<Header[]> {
    this.#isInDoubt = true;
    const isOwnChain = (name: string): boolean =>
      this.#takeover !== undefined &&
      isOfChain(name) &&
      fileNumber(name) > (this.#takeover.origin?.number ?? -1);
    const names = (await listMetadataFiles(this.#storage, this.#root)).filter((name) => !isOwnChain(name));
    const unread = names.filter((name) => !this.#headers.has(name));
    const known = names.flatMap((name) => this.#headers.get(name) ?? []);
    const headers = [...known, ...(await readHeaders(this.#storage, this.#root, unread))];
    this.#headers = new Map(headers.map((header) => [header.name, header]));
    const own = new Set([
      ...loggedBy(state.metadata),
      nameOf(state.metadataLocation ?? ""),
      this.#takeover?.origin?.name,
    ]);
    return headers.filter(({ name }) => !own.has(name));
  }

  /** The table's own metadata that its line does not descend from. Throws if one came after the takeover. */
  async #headsAmong(strangers: readonly Header[], state: TableState): Promise<TableMetadata[]> {
    const newestFirst = strangers
      .filter((header) => !isOfOtherTable(header, state.metadata["table-uuid"]))
      .sort((left, right) => right.updatedMs - left.updatedMs);
    const start = this.#lineStart(state);
    const heads: TableMetadata[] = [];
    const superseded = new Set<string>();
    for (const header of newestFirst) {
      const isBeside = header.updatedMs > start.updatedMs || fileNumber(header.name) >= start.number;
      // Without an origin, only its own log tells whether the newest of them came before the chain or out of it.
      const mayLeaveChain =
        header === newestFirst[0] && this.#takeover !== undefined && !this.#takeover.origin;
      if (superseded.has(header.name) || !(isBeside || mayLeaveChain)) continue;
      const metadata = await readMetadataFile(this.#storage, this.#root, header.name);
      const leavesChain = mayLeaveChain && metadata !== undefined && loggedBy(metadata).some(isOfChain);
      if (!metadata || !(isBeside || leavesChain || this.#cameAfterTakeover(header, false))) continue;
      if (this.#cameAfterTakeover(header, leavesChain)) throw diverged(this.#root, header.name);
      heads.push(metadata);
      for (const name of loggedBy(metadata)) superseded.add(name);
    }
    this.#isInDoubt = false;
    return heads;
  }

  /** The oldest known file of the catalog's own line. Its ancestors are older, and have lower numbers. */
  #lineStart({ metadata, metadataLocation = "" }: TableState): { number: number; updatedMs: number } {
    const updatedMs = metadata["last-updated-ms"];
    if (!this.#takeover) return { number: fileNumber(nameOf(metadataLocation)) || Infinity, updatedMs };
    const { origin, atMs } = this.#takeover;
    const chainMs = metadata["metadata-log"].find((entry) => isOfChain(nameOf(entry["metadata-file"])))?.[
      "timestamp-ms"
    ];
    if (!origin) return { number: Infinity, updatedMs: chainMs ?? updatedMs };
    return {
      number: fileNumber(origin.name) || Infinity,
      updatedMs: this.#headers.get(origin.name)?.updatedMs ?? atMs ?? chainMs ?? updatedMs,
    };
  }

  #cameAfterTakeover({ name, updatedMs }: Header, leavesChain: boolean): boolean {
    if (!this.#takeover) return false;
    const { foreignNumber = Infinity, atMs } = this.#takeover;
    if (!isOfChain(name) && fileNumber(name) > foreignNumber) return true;
    return atMs === undefined ? leavesChain : updatedMs > atMs;
  }
}

export function diverged(root: string, name: string): LakegateError {
  const detail =
    `another catalog has written metadata/${name} in ${root} since Lakegate took the table over, so it has two ` +
    "histories; stop that catalog's writers, and see the runbook";
  return new LakegateError("TABLE_DIVERGED", detail, { metadata: { file: `metadata/${name}` } });
}

function loggedBy(metadata: TableMetadata): string[] {
  return loggedUris(metadata).map(nameOf);
}

function padded(number: number): string {
  return String(number).padStart(5, "0");
}
