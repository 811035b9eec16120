import type { Chunk } from "../manifest/chunk.ts";
import type { Entry } from "../manifest/entry.ts";
import type { Manifest } from "../manifest/manifest.ts";
import { PackedChunk } from "../manifest/packed-chunk.ts";
import { corrupt } from "../metadata/lookup.ts";

interface Place {
  readonly chunk: Chunk;
  readonly index: number;
}

/** It costs as much as the chunks that the two do not share. An entry that only moved is on neither side. */
export function diffEntries(
  before: readonly Manifest[],
  after: readonly Manifest[],
  content: number,
): { removed: Entry[]; added: Entry[] } {
  const [old, recent] = [chunksOnlyIn(before, after, content), chunksOnlyIn(after, before, content)];
  const removed = placesOnlyIn(old, recent);
  const added: Entry[] = [];
  for (const [key, place] of placesOnlyIn(recent, old)) {
    const earlier = removed.get(key);
    if (earlier && isSameFile(earlier, place)) removed.delete(key);
    else added.push(entryAt(place));
  }
  return { removed: Array.from(removed.values(), entryAt), added };
}

export function chunksOnlyIn(
  manifests: readonly Manifest[],
  others: readonly Manifest[],
  content: number,
): Chunk[] {
  const shared = new Set(others);
  return manifests.flatMap((manifest) =>
    manifest.record.content === content && !shared.has(manifest) ? manifest.entries.chunks : [],
  );
}

export function listedTwice(entry: Entry): Error {
  return corrupt(`a snapshot lists ${entry.path} twice`);
}

function placesOnlyIn(chunks: readonly Chunk[], others: readonly Chunk[]): Map<string, Place> {
  const shared = new Set(others);
  const places = new Map<string, Place>();
  for (const chunk of chunks) {
    if (shared.delete(chunk)) continue;
    for (let index = 0; index < chunk.size; index++) {
      const key = chunk.keyAt(index);
      if (places.has(key)) throw listedTwice(chunk.at(index));
      places.set(key, { chunk, index });
    }
  }
  return places;
}

function entryAt({ chunk, index }: Place): Entry {
  return chunk.at(index);
}

function isSameFile(one: Place, other: Place): boolean {
  if (one.chunk instanceof PackedChunk && other.chunk instanceof PackedChunk) {
    if (one.chunk.hasSameRow(one.index, other.chunk, other.index)) return true;
  }
  const [left, right] = [entryAt(one), entryAt(other)];
  return (
    left.sequenceNumber === right.sequenceNumber &&
    left.firstRowId === right.firstRowId &&
    left.spec.model.id === right.spec.model.id &&
    left.file.file_path === right.file.file_path
  );
}
