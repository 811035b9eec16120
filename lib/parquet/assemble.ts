import { sumBy } from "../collections.ts";
import { present } from "../errors.ts";
import { joined, type ReadRange } from "../storage/pieces.ts";
import type { Piece } from "../storage/storage.ts";
import { pathsBelow, rangeOf } from "./contents.ts";
import { CHUNK, CHUNK_METADATA, FILE, MAGIC, ROW_GROUP, trailed } from "./footer.ts";
import { BLOOM_FILTER, type Indexes, indexesOf, PAGE_INDEXES, shiftedOffsetIndex } from "./indexes.ts";
import { ELEMENT, REPETITION, repetitionOf, type SchemaNode } from "./schema.ts";
import { encodeStruct, I32, I64, Struct } from "./thrift.ts";

// Makes a Parquet file from column chunks of others, whose pages stay byte for byte.

/** A chunk's own offset, which the format has given up. */
const FILE_OFFSET = 2;
const INDEX_PAGE_OFFSET = 10;

/** A file that chunks are taken from. The one without a local path is the source of the pieces. */
export interface Donor {
  readonly localPath?: string;
  readonly sizeBytes: number;
  readonly read: ReadRange;
}

export interface Taken {
  readonly donor: Donor;
  readonly chunk: Struct;
}

export interface Blueprint {
  /** The footer that gives the new one its root, its properties and its writer. */
  readonly model: Struct;
  readonly columns: readonly SchemaNode[];
  /** Each has one chunk for each primitive, stored as that primitive is declared. */
  readonly groups: readonly { readonly rowCount: number; readonly chunks: readonly Taken[] }[];
  /** Whether page indexes and bloom filters come along. */
  readonly keepsIndexes: boolean;
}

export interface Assembled {
  readonly pieces: Piece[];
  readonly sizeBytes: number;
  readonly footer: Struct;
}

interface Moved extends Taken {
  readonly entry: Struct;
  readonly metadata: Struct;
  readonly shift: number;
  readonly isRepeated: boolean;
}

class Output {
  readonly pieces: Piece[] = [MAGIC];
  size = MAGIC.length;

  /** Gives the piece's offset. */
  add(piece: Piece): number {
    this.pieces.push(piece);
    this.size += piece.length;
    return this.size - piece.length;
  }

  addRange({ localPath }: Donor, range: { offset: number; length: number }): number {
    return this.add(localPath === undefined ? range : { ...range, localPath });
  }
}

export async function assemble({ model, columns, groups, keepsIndexes }: Blueprint): Promise<Assembled> {
  const output = new Output();
  const paths = columns.flatMap(pathsBelow);
  const moved: Moved[] = [];
  const structs = groups.map(({ rowCount, chunks }) => {
    const start = output.size;
    const own = chunks.map((taken, at) =>
      move(output, taken, present(paths[at], "a primitive for each chunk")),
    );
    for (const each of own) moved.push(each);
    const group = new Struct();
    group.setStructs(
      ROW_GROUP.chunks,
      own.map(({ entry }) => entry),
    );
    group.setNumber(
      ROW_GROUP.plainBytes,
      I64,
      sumBy(own, ({ metadata }) => metadata.number(CHUNK.plainBytes) ?? 0),
    );
    group.setNumber(ROW_GROUP.rowCount, I64, rowCount);
    group.setNumber(ROW_GROUP.offset, I64, start);
    group.setNumber(ROW_GROUP.storedBytes, I64, output.size - start);
    return group;
  });
  if (keepsIndexes) addIndexes(output, moved, await indexesOf(moved));

  const footer = model.copy();
  const root = present(model.structs(FILE.schema)[0], "a root").copy();
  root.setNumber(ELEMENT.childCount, I32, columns.length);
  const elementsOf = ({ element, children }: SchemaNode): Struct[] => [
    element,
    ...children.flatMap(elementsOf),
  ];
  footer.setStructs(FILE.schema, [root, ...columns.flatMap(elementsOf)]);
  footer.setNumber(
    FILE.rowCount,
    I64,
    sumBy(groups, ({ rowCount }) => rowCount),
  );
  footer.setStructs(FILE.rowGroups, structs);
  const [order] = model.structs(FILE.columnOrders);
  if (order)
    footer.setStructs(
      FILE.columnOrders,
      paths.map(() => order),
    );
  output.add(trailed(encodeStruct(footer)));
  return { pieces: joined(output.pieces), sizeBytes: output.size, footer };
}

function move(output: Output, taken: Taken, path: readonly SchemaNode[]): Moved {
  const range = rangeOf(taken.chunk);
  const shift = output.addRange(taken.donor, range) - range.offset;
  const entry = taken.chunk.copy();
  const metadata = present(entry.struct(CHUNK_METADATA), "a chunk's metadata").copy();
  for (const id of [CHUNK.dataOffset, INDEX_PAGE_OFFSET, CHUNK.dictionaryOffset]) {
    const offset = metadata.number(id) ?? 0;
    if (offset >= range.offset) metadata.setNumber(id, I64, offset + shift);
    else metadata.fields.delete(id);
  }
  metadata.setTexts(
    CHUNK.path,
    path.map(({ element }) => present(element.bytes(ELEMENT.name), "a name")),
  );
  for (const id of Object.values(BLOOM_FILTER)) metadata.fields.delete(id);
  for (const { offset, length } of Object.values(PAGE_INDEXES))
    for (const id of [offset, length]) entry.fields.delete(id);
  entry.setNumber(FILE_OFFSET, I64, 0);
  entry.setStruct(CHUNK_METADATA, metadata);
  const isRepeated = path.some((node) => repetitionOf(node) === REPETITION.repeated);
  return { ...taken, entry, metadata, shift, isRepeated };
}

/** Each kind lies together, since readers fetch all page indexes in one read. */
function addIndexes(output: Output, moved: readonly Moved[], indexes: readonly Indexes[]): void {
  const note = (struct: Struct, ids: { offset: number; length: number }, offset: number): void => {
    struct.setNumber(ids.offset, I64, offset);
    struct.setNumber(ids.length, I32, output.size - offset);
  };
  const all = moved.map((each, at) => ({ ...each, ...indexes[at] }));
  for (const { donor, metadata, bloomFilter } of all)
    if (bloomFilter) note(metadata, BLOOM_FILTER, output.addRange(donor, bloomFilter));
  for (const { donor, entry, columnIndex } of all)
    if (columnIndex) note(entry, PAGE_INDEXES.column, output.addRange(donor, columnIndex));
  for (const { entry, offsetIndex, shift } of all)
    if (offsetIndex) note(entry, PAGE_INDEXES.offset, output.add(shiftedOffsetIndex(offsetIndex, shift)));
}
