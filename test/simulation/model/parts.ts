import type { Part, TableRows } from "../../../lib/tasks/rows.ts";
import type { NetChange } from "../../../lib/tasks/tasks.ts";
import { netOf, type Row } from "../checker/rows.ts";

/** A row on its way between tasks, with the file that its earlier form lay in. */
export type CarriedRow = Row & { readonly origin?: string | null };

export function pack(rows: readonly CarriedRow[]): TableRows {
  return {
    parts: rows.length > 0 ? [{ kind: "inline", bytes: Buffer.from(JSON.stringify(rows)) }] : [],
    rowCount: rows.length,
    origins: [...new Set(rows.map(({ origin = null }) => origin))],
  };
}

export function unpack({ parts }: { readonly parts: readonly Part[] }): CarriedRow[] {
  return parts.flatMap((part) => {
    if (part.kind !== "inline") throw new Error("the model rewriter takes only inline rows");
    return JSON.parse(Buffer.from(part.bytes).toString());
  });
}

export function netChange(removed: readonly Row[], offered: readonly Row[]): NetChange {
  const change = netOf({ removed, added: offered });
  const carry = (rows: readonly Row[]) => pack(rows.map(({ id, p, v }) => ({ id, p, v, origin: "" })));
  const cancelledRows = offered.length - change.added.length;
  return { removed: carry(change.removed), added: carry(change.added), cancelledRows };
}
