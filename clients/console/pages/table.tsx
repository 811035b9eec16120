import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { RedirectState } from "../../../lib/gen/lakegate/v1/redirect_pb.ts";
import type { Table } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { api } from "../api.ts";
import { Badge } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { REFRESH_MS, targetOf } from "../reads.ts";
import { type Route, tableLink, useTitle } from "../route.ts";
import { Conflicts } from "./conflicts.tsx";
import { formatOf } from "./glances.tsx";
import { History } from "./history.tsx";
import { Overview } from "./overview.tsx";
import { Rows } from "./rows.tsx";
import { Schema } from "./schema.tsx";
import type { TabProps } from "./tab.ts";
import { Writers } from "./writers.tsx";

const TABS: readonly { path: string; title: string; Tab(props: TabProps): ReactNode }[] = [
  { path: "", title: "Overview", Tab: Overview },
  { path: "conflicts", title: "Conflicts", Tab: Conflicts },
  { path: "history", title: "History", Tab: History },
  { path: "rows", title: "Rows", Tab: Rows },
  { path: "schema", title: "Schema", Tab: Schema },
  { path: "writers", title: "Writers", Tab: Writers },
];

export function TablePage({ name, route }: { name: string; route: Route }) {
  const [, , path = ""] = route.path;
  const current = TABS.find((tab) => tab.path === path);
  useTitle(path && current ? `${current.title} of ${name}` : name);
  const described = useQuery({
    queryKey: ["table", name],
    queryFn: async ({ signal }) => (await api.tables.getTable({ table: name }, { signal })).table as Table,
    refetchInterval: REFRESH_MS,
  });
  const { data } = described;
  return (
    <>
      <header className="heading">
        <h1>{name}</h1>
        {data && !described.error && (
          <p>
            <Badge>{formatOf(data)}</Badge> <Badge>Version {String(data.version)}</Badge>{" "}
            {data.redirect && (
              <Badge tone="warning">
                {data.redirect.state === RedirectState.READY ? "Redirected" : "Frozen for a redirect"} to{" "}
                {data.redirect.destination}
              </Badge>
            )}
          </p>
        )}
      </header>
      <nav className="tabs" aria-label="The table's pages">
        {TABS.map((tab, index) => (
          <a
            key={tab.path}
            href={tableLink(name, tab.path)}
            aria-keyshortcuts={String(index + 1)}
            aria-current={tab === current && "page"}
          >
            {tab.title}
          </a>
        ))}
      </nav>
      <Loaded query={described}>
        {(table) =>
          current ? (
            <current.Tab key={table.tableId} table={table} target={targetOf(table)} route={route} />
          ) : (
            <Empty title="A table has no such page" />
          )
        }
      </Loaded>
    </>
  );
}
