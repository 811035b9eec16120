import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { queryOptions, useQueries } from "@tanstack/react-query";
import pLimit from "p-limit";
import { sumBy } from "../../../lib/collections.ts";
import type { ActivityPeriod, GetTableHealthResponse } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import { type Table, TableFormat } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { api, failureOf } from "../api.ts";
import { Badge, type Column, Grid } from "../parts/layout.tsx";
import { number, size } from "../parts/values.tsx";
import { DAY_MS, keyOf, targetOf } from "../reads.ts";
import { tableLink } from "../route.ts";

const KEPT_MS = 30_000;
/** A browser has six connections to a server. Two tables at two calls each leave some for whatever is clicked. */
export const TABLES_AT_ONCE = 2;
const inTurn = pLimit(TABLES_AT_ONCE);

export function formatOf({ format }: Table): string {
  return format === TableFormat.ICEBERG ? "Iceberg" : "Delta";
}

export function glanceOf(table: Table) {
  return queryOptions({
    queryKey: keyOf(targetOf(table), "glance"),
    queryFn: ({ signal }) => inTurn(glanceAt, table, signal),
    staleTime: KEPT_MS,
  });
}

/** It is damaged, a step is pressing, or writers have conflicted within a day. */
export function needsCare({ health, periods }: Awaited<ReturnType<typeof glanceAt>>): boolean {
  return (
    health.isDamaged ||
    health.advice.some(({ isPressing }) => isPressing) ||
    totalOf(periods, "conflicts") > 0
  );
}

async function glanceAt(table: Table, signal: AbortSignal) {
  const target = targetOf(table);
  const [health, { periods }] = await Promise.all([
    api.insight.getTableHealth({ ...target, quick: true }, { signal }),
    api.insight.getActivity({ ...target, span: durationFromMs(DAY_MS) }, { signal }),
  ]);
  return { health, periods };
}

/** The names show at once, and each table's figures as they come. */
export function Glances({ tables }: { tables: readonly Table[] }) {
  const glances = useQueries({ queries: tables.map(glanceOf) });
  const items = tables.map((table, index) => ({
    table,
    ...glances[index]?.data,
    error: glances[index]?.error,
  }));
  type Item = (typeof items)[number];
  const figure = (title: string, textOf: (health: GetTableHealthResponse) => string): Column<Item> => ({
    title,
    isNumeric: true,
    cell: ({ health }) => health && textOf(health),
  });
  const columns: Column<Item>[] = [
    {
      title: "Table",
      cell: ({ table }) => (
        <a data-row className="name" href={tableLink(table.name)}>
          {table.name}
        </a>
      ),
    },
    { title: "Format", cell: ({ table }) => <span className="quiet">{formatOf(table)}</span> },
    { title: "Health", cell: ({ health, error }) => <Verdict health={health} error={error} /> },
    figure("Rows", ({ rows }) => number(rows)),
    figure("Size", ({ bytes }) => size(bytes)),
    figure("Files", ({ files }) => number(files)),
    figure("Small", ({ smallFiles }) => number(smallFiles)),
    figure("Deleted rows", ({ deletedRows }) => number(deletedRows)),
    figure("Reclaimable", ({ reclaimableBytes }) => size(reclaimableBytes)),
    {
      title: "Commits, 24 h",
      isNumeric: true,
      cell: ({ periods }) => periods && number(totalOf(periods, "commits")),
    },
    {
      title: "Conflicts, 24 h",
      isNumeric: true,
      cell: ({ table, periods }) => {
        const total = periods && totalOf(periods, "conflicts");
        return total ? (
          <a className="bad" href={tableLink(table.name, "conflicts")}>
            {number(total)}
          </a>
        ) : (
          total
        );
      },
    },
  ];
  return <Grid items={items} columns={columns} keyOf={({ table }) => table.name} />;
}

function totalOf(periods: readonly ActivityPeriod[], field: "commits" | "conflicts"): number {
  return sumBy(periods, (period) => Number(period[field]));
}

function Verdict({ health, error }: { health: GetTableHealthResponse | undefined; error: unknown }) {
  if (error) return <Badge tone="bad">{failureOf(error).reason ?? "No answer"}</Badge>;
  if (!health) return <span className="spinner" role="status" aria-label="Loading" />;
  if (health.isDamaged) return <Badge tone="bad">Damaged</Badge>;
  const [first] = health.advice;
  if (first)
    return first.isPressing ? (
      <Badge tone="warning">Needs {first.step}</Badge>
    ) : (
      <Badge>Could {first.step}</Badge>
    );
  return health.notes.length > 0 ? (
    <span title={health.notes.join(" ")}>
      <Badge>Partly checked</Badge>
    </span>
  ) : (
    <Badge tone="good">Healthy</Badge>
  );
}
