import { appendFile, stat, truncate } from "node:fs/promises";
import { present } from "../errors.ts";
import { CHUNK, CHUNK_METADATA, FILE, ROW_GROUP, readLocalFooterBytes, trailed } from "./footer.ts";
import { ELEMENT, schemaTree } from "./schema.ts";
import { Decoder, encodeStruct } from "./thrift.ts";

/** Gives the columns of a local file these names, in their order. Only its footer changes. */
export async function renameColumns(path: string, names: readonly string[]): Promise<void> {
  const before = present(await readLocalFooterBytes(path), "a footer");
  const footer = new Decoder(before).struct();
  const renamed = new Map<string | undefined, Uint8Array>();
  for (const [index, { element }] of schemaTree(footer.structs(FILE.schema)).children.entries()) {
    const name = Buffer.from(present(names[index], "a name for each column"));
    renamed.set(element.text(ELEMENT.name), name);
    element.setBytes(ELEMENT.name, name);
  }
  for (const chunk of footer.structs(FILE.rowGroups).flatMap((group) => group.structs(ROW_GROUP.chunks))) {
    const metadata = present(chunk.struct(CHUNK_METADATA), "a chunk's metadata");
    const [column, ...inner] = metadata.list(CHUNK.path) as Uint8Array[];
    const name = renamed.get(Buffer.from(column ?? []).toString());
    metadata.setTexts(CHUNK.path, [present(name, "a column for each chunk"), ...inner]);
  }
  await truncate(path, (await stat(path)).size - trailed(before).length);
  await appendFile(path, trailed(encodeStruct(footer)));
}
