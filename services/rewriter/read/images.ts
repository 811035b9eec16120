import { present } from "../../../lib/errors.ts";
import { countOf, difference } from "../../../lib/table/positions.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { ImagePair } from "../../../lib/tasks/rows.ts";
import type { Workspace } from "../workspace.ts";
import { deletedPositions, liveSlice } from "./deletes.ts";
import type { Slice } from "./slice.ts";

/** Rows that a commit removed (−1) or added (+1). */
export type Image = Slice & { readonly weight: 1 | -1 };

/** The rows that one path loses and gains across a commit. */
export async function imagesOf(
  workspace: Workspace,
  layout: Layout,
  { before, after }: ImagePair,
): Promise<Image[]> {
  if (before && after) {
    // Both ways, since a restore makes deleted rows live again.
    const earlier = await deletedPositions(workspace, layout, before);
    const later = await deletedPositions(workspace, layout, after);
    const images: Image[] = [
      { file: before, keep: "only", positions: difference(later, earlier), weight: -1 },
      { file: after, keep: "only", positions: difference(earlier, later), weight: 1 },
    ];
    return images.filter(({ positions }) => countOf(positions) > 0);
  }
  const file = present(before ?? after, "a side to each change");
  return [{ ...(await liveSlice(workspace, layout, file)), weight: before ? -1 : 1 }];
}
