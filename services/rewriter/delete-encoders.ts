import { stat } from "node:fs/promises";
import { encodeVectorFile, vectorFileName } from "../../lib/delta/deletes/vector-file.ts";
import { sqlString } from "../../lib/duckdb/sql.ts";
import { present } from "../../lib/errors.ts";
import { encodePuffinVectors } from "../../lib/iceberg/deletes/puffin.ts";
import type { FileReference, NewDeletes } from "../../lib/table/file.ts";
import { countOf, type Positions } from "../../lib/table/positions.ts";
import type { Layout } from "../../lib/table/snapshot.ts";
import { readSlices } from "./read/slices.ts";
import type { Workspace } from "./workspace.ts";
import { newPath } from "./write/data-files.ts";

/** Every deleted position of a data file. */
export interface Mask {
  readonly file: FileReference;
  readonly positions: Positions;
}

type Encoder = (workspace: Workspace, layout: Layout, masks: readonly Mask[]) => Promise<NewDeletes[]>;

/** The ids that Iceberg reserves for the columns of a position-delete file. */
const POSITION_FILE_IDS = "{file_path: 2147483546, pos: 2147483545}";

/** Each writes the masks, of which there is at least one, and gives their deletes in the same order. */
export const DELETE_ENCODERS: Record<Layout["deleteEncoding"], Encoder> = {
  "vector-file": (workspace, layout, masks) => {
    const path = vectorFileName(workspace.facilities.environment.uuid());
    return storeVectors(
      workspace,
      layout,
      masks,
      path,
      encodeVectorFile(masks.map((mask) => mask.positions)),
    );
  },
  puffin: (workspace, layout, masks) => {
    const name = `deletes-${workspace.facilities.environment.uuid()}.puffin`;
    const encoded = encodePuffinVectors(
      masks.map(({ file, positions }) => ({ uri: uriOf(file), positions })),
    );
    return storeVectors(
      workspace,
      layout,
      masks,
      [layout.dataFolder, name].filter(Boolean).join("/"),
      encoded,
    );
  },
  "position-file": async (workspace, layout, masks) => {
    const written = [];
    for (const mask of masks) written.push(await storePositionFile(workspace, layout, mask));
    return written;
  },
};

function uriOf(file: FileReference): string {
  return present(file.uri, "a URI for each file that gets position deletes");
}

async function storeVectors(
  workspace: Workspace,
  layout: Layout,
  masks: readonly Mask[],
  path: string,
  { bytes, vectors }: ReturnType<typeof encodeVectorFile>,
): Promise<NewDeletes[]> {
  await workspace.store(layout.location, path, bytes);
  return masks.map(({ positions }, index) => ({
    path,
    fileSizeBytes: bytes.length,
    rowCount: countOf(positions),
    vector: present(vectors[index], "a vector for each mask"),
  }));
}

async function storePositionFile(workspace: Workspace, layout: Layout, mask: Mask): Promise<NewDeletes> {
  const rows = await readSlices(workspace, layout, [{ ...mask, keep: "only" }], []);
  const localPath = workspace.scratchPath(".parquet");
  await workspace.connection.run(`
    COPY (SELECT ${sqlString(uriOf(mask.file))} AS file_path, _position AS pos FROM ${rows} ORDER BY pos)
    TO ${sqlString(localPath)} (FORMAT parquet, PRESERVE_ORDER true, FIELD_IDS ${POSITION_FILE_IDS})`);
  const { size } = await stat(localPath);
  const path = newPath(workspace, layout, mask.file.partition, "-deletes.parquet");
  await workspace.store(layout.location, path, localPath);
  return { path, fileSizeBytes: size, rowCount: countOf(mask.positions) };
}
