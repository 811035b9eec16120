import pLimit from "p-limit";
import { OneAtATime } from "../../../../lib/deferred.ts";
import { sha256 } from "../../../../lib/sha256.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import type { Table } from "../../engine/table.ts";
import { entriesOf } from "../../rules/writer-property.ts";
import { WriterChain } from "./chain.ts";
import { EpochStore } from "./epoch-store.ts";
import type { WriterRecord } from "./record.ts";
import { existing, heldBy, writerFenced } from "./rules.ts";

const MAX_READABLE_CHARACTERS = 40;

/** One name of one table, as this coordinator works with it. Nothing here is more than a cache or a queue. */
export class Writer {
  readonly table: Table;
  readonly name: string;
  readonly chain: WriterChain;
  readonly store: EpochStore;
  /** Decisions are finished one call at a time. */
  readonly settling = pLimit(1);
  readonly preparing = new OneAtATime<number>();

  constructor(table: Table, name: string, onRecord: (writer: Writer, record: WriterRecord) => void) {
    this.table = table;
    this.name = name;
    const folder = folderNameOf(name);
    this.store = new EpochStore(table, folder);
    this.chain = new WriterChain(table.context, joinLocation(chainsFolder(table), folder), (record) =>
      onRecord(this, record),
    );
  }

  /** Records that another table left in this folder say nothing about this one. */
  ofThisTable(record: WriterRecord | undefined): WriterRecord | undefined {
    return record?.tableId === this.table.head.tableId ? record : undefined;
  }

  async read(): Promise<WriterRecord | undefined> {
    return this.ofThisTable(await this.chain.read());
  }

  /** Like the chain's `update`. */
  update(change: (record: WriterRecord | undefined) => WriterRecord): ReturnType<WriterChain["update"]> {
    return this.chain.update((record) => change(this.ofThisTable(record)));
  }

  /** `record` is what was just read. Throws unless `fence` is that of the name's holder. */
  heldBy(record: WriterRecord | undefined, fence: bigint): WriterRecord {
    if (record) return heldBy(record, this.name, fence);
    const isInTable = entriesOf(this.table.head).some(({ name }) => name === this.name);
    if (!isInTable && (this.chain.known || !this.chain.hasExisted)) return existing(record, this.name);
    throw writerFenced(this.name, "has lost its records, and the epochs that were prepared; open it again");
  }
}

export function chainsFolder(table: Table): string {
  return joinLocation(table.location, "_lakegate", "writers");
}

/** A name may hold any character, and a file system may ignore case. */
export function folderNameOf(name: string): string {
  const readable = name.replace(/[^A-Za-z0-9_-]+/g, "_").slice(0, MAX_READABLE_CHARACTERS);
  return `${readable}-${sha256(name).slice(0, 24)}`;
}
