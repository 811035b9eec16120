import pLimit from "p-limit";
import type { Range, Storage } from "../../storage/storage.ts";
import { corrupt } from "../log/actions.ts";
import { commitName, type Listing, LogFolder } from "../log/folder.ts";
import type { ManagingCatalog } from "./catalog.ts";

const STAGED_FOLDER = "_staged_commits";

export function stagedName(version: bigint, uuid: string): string {
  return commitName(version).replace(".", `.${uuid}.`);
}

/**
 * The log as its catalog has it, as of the last `refresh`: a version that is not published yet is read from its staged
 * file, and a file beyond the last ratified version is not there.
 */
export class ManagedFolder extends LogFolder {
  override readonly isManaged = true;
  readonly #catalog: ManagingCatalog;
  readonly #publishing = pLimit(1);
  /** The versions after `#published`, up to `#latest`. */
  readonly #staged = new Map<bigint, string>();
  // These only rise, so that answers may come in any order.
  #latest = -1n;
  #published = -1n;
  #reported = -1n;

  constructor(storage: Storage, table: string, catalog: ManagingCatalog) {
    super(storage, table);
    this.#catalog = catalog;
  }

  get latest(): bigint {
    return this.#latest;
  }

  /** The newest published version, unless the catalog knows that it is. */
  get unreported(): bigint | undefined {
    return this.#published > this.#reported ? this.#published : undefined;
  }

  /** Asks the catalog, and gives the newest version. */
  async refresh(): Promise<bigint> {
    const known = this.#latest;
    const { latest, staged } = await this.#catalog.ratified();
    if (latest < known)
      throw corrupt(
        `${this.#catalog.label} had ratified version ${known} of ${this.table}, and now ends at ${latest}`,
      );
    this.noteReported(latest - BigInt(staged.size));
    for (const [version, name] of staged) this.noteRatified(version, name);
    return this.#latest;
  }

  noteRatified(version: bigint, name: string): void {
    if (version > this.#published) this.#staged.set(version, name);
    if (version > this.#latest) this.#latest = version;
  }

  noteReported(version: bigint): void {
    if (version > this.#reported) this.#reported = version;
    if (version > this.#latest) this.#latest = version;
    this.#notePublished(version);
  }

  locateStaged(name: string): string {
    return this.locate(STAGED_FOLDER, name);
  }

  /** Copies the ratified versions up to this one into the log, oldest first. */
  publish(through: bigint): Promise<void> {
    return this.#publishing(async () => {
      while (this.#published < through) {
        const version = this.#published + 1n;
        const bytes = await this.commitBytes(version);
        if (!bytes) throw this.#lacks(version);
        if (!(await this.createCommit(version, bytes)))
          throw corrupt(
            `${this.locate(commitName(version))} is not the commit that ${this.#catalog.label} ratified`,
          );
        this.#notePublished(version);
      }
    });
  }

  override async list(first = 0n): Promise<Listing> {
    // Taken first: a version that is published during the listing must be in one or the other.
    const [latest, published] = [this.#latest, this.#published];
    const listing = await super.list(first);
    const commits = listing.commits.filter((version) => version <= published);
    for (let version = published + 1n; version <= latest; version++)
      if (version >= first) commits.push(version);
    return {
      newestVersion: latest < first ? undefined : latest,
      commits,
      checkpoints: listing.checkpoints.filter(({ version }) => version <= latest),
    };
  }

  override async commitBytes(version: bigint, range?: Range): Promise<Uint8Array | undefined> {
    if (version > this.#latest) return undefined;
    const name = this.#staged.get(version);
    if (name === undefined) return super.commitBytes(version, range);
    const bytes = await this.storage.read(this.locateStaged(name), range);
    if (bytes) return bytes;
    // The catalog may delete a staged file once it is published.
    await this.refresh();
    if (version > this.#published) throw this.#lacks(version);
    return super.commitBytes(version, range);
  }

  #notePublished(version: bigint): void {
    if (version <= this.#published) return;
    this.#published = version;
    for (const each of this.#staged.keys()) if (each <= version) this.#staged.delete(each);
  }

  #lacks(version: bigint): Error {
    return corrupt(
      `${this.#catalog.label} ratified version ${version} of ${this.table}, whose file is missing`,
    );
  }
}
