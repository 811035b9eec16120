import { joinLocation } from "../../../../lib/storage/location.ts";
import { encodeRecord } from "../../../../lib/storage/record-chain.ts";
import type { Storage } from "../../../../lib/storage/storage.ts";

/** The names of the tables that have versions under watch. It only says where to look for one that is not in memory. */
export class WatchList {
  readonly #storage: Storage;
  readonly #folder: string;

  constructor(storage: Storage, warehouse: string) {
    this.#storage = storage;
    this.#folder = joinLocation(warehouse, "_lakegate", "watched");
  }

  async names(): Promise<string[]> {
    return (await this.#storage.list(this.#folder)).map(({ name }) => name);
  }

  add(name: string): Promise<void> {
    return this.#storage.put(joinLocation(this.#folder, name), encodeRecord({ formatVersion: 1 }));
  }

  remove(name: string): Promise<void> {
    return this.#storage.delete(joinLocation(this.#folder, name));
  }
}
