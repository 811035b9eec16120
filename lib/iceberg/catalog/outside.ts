import { LakegateError } from "../../errors.ts";
import { normalizeLocation } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import type { TableState } from "./catalog.ts";
import { Neighbours } from "./neighbours.ts";

/** What a table has in common in every catalog that someone else runs. */
export abstract class OutsideTable {
  protected readonly name: string;
  protected readonly root: string;
  readonly #neighbours: Neighbours;
  /** Why the last commit was refused. It is `lost` to its sender, whose next try then learns the cause. */
  #refusal: { base: TableState; error: unknown } | undefined;

  /** `name` is the catalog's for it. */
  constructor(storage: Storage, name: string, root: string) {
    this.name = name;
    this.root = root;
    this.#neighbours = new Neighbours(storage, root);
  }

  load(known?: TableState): Promise<TableState> {
    return this.read(known).catch((error: unknown) => {
      // Its sender hears this instead, and makes no next try.
      this.#refusal = undefined;
      throw error;
    });
  }

  /** Lakegate has taken nothing over. */
  async assertUndiverged(): Promise<void> {}

  otherHeads(state: TableState): Promise<TableMetadata[]> {
    return this.#neighbours.otherHeads(state);
  }

  /** Whoever commits deletes the metadata files that this leaves behind. */
  async trim(): Promise<void> {}

  protected abstract read(known?: TableState): Promise<TableState>;

  protected assertInPlace(location: string): void {
    if (normalizeLocation(location) === this.root) return;
    throw new LakegateError("TABLE_REPLACED", `${this.name} is no longer at ${this.root}; register it again`);
  }

  protected noteRefusal(base: TableState, error: unknown): void {
    this.#refusal = { base, error };
  }

  protected assertUnrefused(base: TableState): void {
    const refusal = this.#refusal;
    this.#refusal = undefined;
    if (refusal?.base === base) throw refusal.error;
  }
}
