import { type Contents, parseContents } from "../../../lib/parquet/contents.ts";
import { readFooterBytes } from "../../../lib/parquet/footer.ts";
import { confine } from "../../../lib/storage/location.ts";
import { rangesOf } from "../../../lib/storage/pieces.ts";
import { type FileReference, isParquet } from "../../../lib/table/file.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Workspace } from "../workspace.ts";

export function footerKey(layout: Layout, file: Pick<FileReference, "path" | "sizeBytes">): string {
  return `${layout.location}/${file.path} ${file.sizeBytes}`;
}

/** By ranged reads. Undefined if the file is missing or damaged, or has another size than the log says. */
export async function fetchFooter(
  { facilities: { storage } }: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<Uint8Array | undefined> {
  const { location } = await confine(storage, layout.location, file.path);
  return readFooterBytes(rangesOf(storage, location), file.sizeBytes);
}

/** Undefined for a file that can only be read whole. */
export async function contentsOf(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<Contents | undefined> {
  if (!isParquet(file)) return undefined;
  const [cache, key] = [workspace.contents, footerKey(layout, file)];
  const contents =
    cache.get(key) ?? parseContents(await fetchFooter(workspace, layout, file), file.sizeBytes);
  if (contents) cache.set(key, contents);
  return contents;
}
