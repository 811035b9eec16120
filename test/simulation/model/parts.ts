import type { Part, TableRows } from "../../../lib/tasks/rows.ts";
import type { NetChange } from "../../../lib/tasks/tasks.ts";
import { type FileContent, JSON_CODEC } from "../checker/codecs.ts";
import { netOf, type Row } from "../checker/rows.ts";

/** A row on its way between tasks, with the file that its earlier form lay in. */
export type CarriedRow = Row & { readonly origin?: string | null };

export function pack(rows: readonly CarriedRow[]): TableRows {
  return {
    parts:
      rows.length > 0
        ? [
            {
              kind: "inline",
              bytes: JSON_CODEC.encode({ columns: [], records: rows } as unknown as FileContent),
            },
          ]
        : [],
    rowCount: rows.length,
    origins: [...new Set(rows.map(({ origin = null }) => origin))],
  };
}

export function unpack({ parts }: { readonly parts: readonly Part[] }): CarriedRow[] {
  return parts.flatMap((part) => {
    if (part.kind !== "inline") throw new Error("the model rewriter takes only inline rows");
    return JSON_CODEC.decode(part.bytes).records as unknown as CarriedRow[];
  });
}

export function netChange(removed: readonly Row[], offered: readonly Row[]): NetChange {
  const change = netOf({ removed, added: offered });
  const carry = (rows: readonly Row[]) =>
    pack(rows.map((row) => ({ ...row, path: undefined, position: undefined, origin: "" })));
  const cancelledRows = offered.length - change.added.length;
  return { removed: carry(change.removed), added: carry(change.added), cancelledRows };
}
