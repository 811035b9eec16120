import { writeFile } from "node:fs/promises";
import { type InputFile, openInput } from "../../cli/input/file.ts";
import type { InputOptions } from "../../cli/input/options.ts";
import { readAsInferred, readAsTable } from "../../cli/input/text.ts";
import { Run } from "../../cli/run.ts";
import { formatSchema } from "../../lib/table/schema.ts";
import { python } from "./python.ts";

type Content = string | Buffer;

/** Gives `work` a file without a telling name. Its notes are not printed. */
export async function withInput<T>(
  content: Content,
  options: InputOptions,
  work: (run: Run, input: InputFile) => Promise<T>,
) {
  let outcome: Promise<T> | undefined;
  await Run.start({}, async (run) => {
    const path = await run.scratchPath();
    await writeFile(path, content);
    outcome = openInput(run, path, options).then((input) => work(run, { ...input, name: "file" }));
    await outcome.catch(() => {});
    run.notes.clear();
  });
  return outcome as Promise<T>;
}

/** The rows that an append to a table of this schema would send, as pyarrow reads them. */
export const read = (schema: string, content: Content, options: InputOptions = {}) =>
  withInput(content, options, async (run, input) =>
    python.parquetRows(await readAsTable(run, input, schema)),
  );

/** What `create --from` makes of a file, and what it says about that. */
export const created = (content: Content, options: InputOptions = {}) =>
  withInput(content, options, async (run, input) => {
    const { fields, path } = await readAsInferred(run, input, true);
    return {
      schema: formatSchema(fields),
      rows: await python.parquetRows(path),
      notes: [...run.notes].join("\n"),
    };
  });

export const infer = async (content: Content) => (await created(content)).schema;
