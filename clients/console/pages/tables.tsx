import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { keepPreviousData, useQueries, useQuery } from "@tanstack/react-query";
import pLimit from "p-limit";
import { useEffect, useState } from "react";
import { sumBy } from "../../../lib/collections.ts";
import type { ActivityPeriod, GetTableHealthResponse } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import { type Table, TableFormat } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { api, failureOf } from "../api.ts";
import { Badge, type Column, Grid, Pager } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { number, size } from "../parts/values.tsx";
import { DAY_MS, keyOf, targetOf } from "../reads.ts";
import { amended, type Route, tableLink, useTitle } from "../route.ts";

const PAGE_SIZE = 25;
const TYPING_MS = 150;
const GLANCE_KEPT_MS = 30_000;
/** A browser has six connections to a server. Two tables at two calls each leave some for whatever is clicked. */
const inTurn = pLimit(2);

export function formatOf({ format }: Table): string {
  return format === TableFormat.ICEBERG ? "Iceberg" : "Delta";
}

export function TablesPage({ route }: { route: Route }) {
  useTitle("Tables");
  const [search, pageToken] = [route.query.get("search") ?? "", route.query.get("after") ?? ""];
  const page = useQuery({
    queryKey: ["tables", search, pageToken],
    queryFn: ({ signal }) => api.tables.listTables({ search, pageToken, pageSize: PAGE_SIZE }, { signal }),
    placeholderData: keepPreviousData,
  });
  return (
    <>
      <header className="heading">
        <h1>Tables</h1>
        <Search route={route} search={search} />
      </header>
      <section className="card" aria-label="Tables" aria-busy={page.isPlaceholderData}>
        <Loaded query={page}>
          {({ tables, nextPageToken }) => (
            <>
              {tables.length > 0 ? (
                <Glances tables={tables} />
              ) : (
                <NoTables isFiltered={search + pageToken !== ""} />
              )}
              <Pager
                links={{
                  "First page": pageToken !== "" && amended(route, { after: undefined }),
                  "Next page": nextPageToken !== "" && amended(route, { after: nextPageToken }),
                }}
              />
            </>
          )}
        </Loaded>
      </section>
    </>
  );
}

function Search({ route, search }: { route: Route; search: string }) {
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return undefined;
    if (typed === search) return setTyped(undefined);
    const show = (): void =>
      location.replace(amended(route, { search: typed || undefined, after: undefined }));
    const timer = setTimeout(show, TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed, search, route]);
  return (
    <input
      type="search"
      className="search"
      aria-label="Search tables"
      placeholder="Search tables  ( / )"
      maxLength={200}
      spellCheck={false}
      value={typed ?? search}
      onChange={({ target }) => setTyped(target.value)}
      onKeyDown={({ key }) => key === "Enter" && document.querySelector<HTMLElement>("[data-row]")?.focus()}
    />
  );
}

function NoTables({ isFiltered }: { isFiltered: boolean }) {
  if (isFiltered)
    return <Empty title="No table matches">Only the tables that you may read are listed.</Empty>;
  return (
    <Empty title="There are no tables that you may read">
      Make one with <code>lakegate create shop.orders --from orders.csv</code>, or name one that exists with{" "}
      <code>lakegate register</code>.
    </Empty>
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
function Glances({ tables }: { tables: readonly Table[] }) {
  const glances = useQueries({
    queries: tables.map((table) => ({
      queryKey: keyOf(targetOf(table), "glance"),
      queryFn: ({ signal }: { signal: AbortSignal }) => inTurn(glanceAt, table, signal),
      staleTime: GLANCE_KEPT_MS,
    })),
  });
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
