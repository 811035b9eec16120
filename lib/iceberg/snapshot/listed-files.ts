import type { FileSource } from "../../table/file-index.ts";
import { type Segment, segmentOf } from "../../table/segment.ts";
import type { DeleteIndex, FieldTypes } from "../deletes/delete-index.ts";
import type { Entry } from "../manifest/entry.ts";
import type { EntryList } from "../manifest/entry-list.ts";
import { IcebergFile } from "./data-file.ts";

/** The data files of a large snapshot, each made when it is asked for. */
export class ListedFiles implements FileSource<IcebergFile> {
  readonly size: number;
  readonly #entries: EntryList;
  readonly #fileOf: (entry: Entry) => IcebergFile;
  readonly #segment: Segment<IcebergFile>;

  constructor(entries: EntryList, deletes: DeleteIndex, types: FieldTypes) {
    this.size = entries.size;
    this.#entries = entries;
    this.#fileOf = (entry) => new IcebergFile(entry, deletes.applyingTo(entry, types));
    this.#segment = segmentOf(entries.size, (slot) => this.#fileOf(entries.at(slot)));
  }

  get(path: string): IcebergFile | undefined {
    const slot = this.#entries.slotOf(path);
    return slot === undefined ? undefined : this.#segment.stored(slot);
  }

  keys(): Iterable<string> {
    return this.#entries.keys();
  }

  *values(): Iterable<IcebergFile> {
    for (const entry of this.#entries.values()) yield this.#fileOf(entry);
  }

  segments(): Segment<IcebergFile>[] {
    return [this.#segment];
  }
}
