import { unsupported } from "../../../../lib/errors.ts";
import { asDataFile, referenceTo } from "../../../../lib/table/file.ts";
import type { Layout } from "../../../../lib/table/snapshot.ts";
import { NO_ROWS } from "../../../../lib/tasks/rows.ts";
import type { Job } from "../../engine/table.ts";
import type { Fragments } from "../../rules/transaction.ts";

/** Where only the table gives out a column's values, a job's files may hold just those of the rows that it removes. */
export async function assertNoNewIdentities(
  { table, signal, temporaryFiles }: Job,
  layout: Layout,
  { added, removed = [], thinned = [] }: Pick<Fragments, "added"> & Partial<Fragments>,
): Promise<void> {
  const fields = layout.fields.filter(({ identity }) => identity?.isAlways);
  if (fields.length === 0 || added.length === 0) return;
  const change = {
    added: added.map((file) => referenceTo(asDataFile(file))),
    removed: [
      ...removed.map((file) => ({ file: referenceTo(file) })),
      ...thinned.map(({ file, positions }) => ({ file: referenceTo(file), positions })),
    ],
    rows: NO_ROWS,
  };
  const input = { layout: { ...layout, fields }, transactions: [change] };
  const nets = await table.context.tasks.run("net", input, signal);
  temporaryFiles.addParts(nets.flatMap((net) => [...net.added.parts, ...net.removed.parts]));
  if (nets.every((net) => net.added.rowCount === 0)) return;
  const names = fields.map(({ name }) => name).join(", ");
  throw unsupported(
    "identityColumns",
    `take no new values of ${names} from a job's files; send the new rows without`,
  );
}
