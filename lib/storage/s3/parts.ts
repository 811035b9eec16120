import { sumBy } from "../../collections.ts";
import { divided, isOfSource, partOf } from "../pieces.ts";
import type { Piece, Range } from "../storage.ts";

/** S3 refuses a smaller part, unless it is the last. */
export const MIN_PART_BYTES = 5 * 2 ** 20;
/** S3 allows 5 GiB, but a copy is silent while it runs, and several run at once. */
const MAX_COPIED_BYTES = 128 * 2 ** 20;

/** One part of an upload: a range that the store copies itself, or pieces that are sent. */
export type UploadPart = { readonly copied: Range } | { readonly sent: readonly Piece[] };

/** Leaves the store every range of the source that is long enough, once the part before it is filled. */
export function partsOf(pieces: readonly Piece[]): UploadPart[] {
  const parts: UploadPart[] = [];
  let open: Piece[] = [];
  let missing = 0;
  const send = (piece: Piece): void => {
    for (const each of divided(piece, MIN_PART_BYTES)) {
      missing = (open.length === 0 ? MIN_PART_BYTES : missing) - each.length;
      open.push(each);
      if (missing > 0) continue;
      parts.push({ sent: open });
      [open, missing] = [[], 0];
    }
  };
  for (const piece of pieces) {
    const filling = missing;
    if (isOfSource(piece) && piece.length - filling >= MIN_PART_BYTES) {
      send(partOf(piece, 0, filling));
      for (const copied of divided(partOf(piece, filling, piece.length), MAX_COPIED_BYTES))
        parts.push({ copied });
    } else send(piece);
  }
  return open.length > 0 ? [...parts, { sent: open }] : parts;
}

export function copiedBytesOf(parts: readonly UploadPart[]): number {
  return sumBy(parts, (part) => ("copied" in part ? part.copied.length : 0));
}
