import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { groupBy, sumBy } from "../../../lib/collections.ts";
import type { HistoryEntry } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { ActionButton } from "../actions/action.tsx";
import { RestoreDialog, RevertDialog } from "../actions/undo.tsx";
import { api } from "../api.ts";
import { FilterForm, VERSION_FIELD } from "../parts/filter-form.tsx";
import { Card, type Column, Grid, Pager } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { Instant, Name, number } from "../parts/values.tsx";
import { keyOf } from "../reads.ts";
import { amended, tableLink, versionIn } from "../route.ts";
import type { TabProps } from "./tab.ts";

const PAGE_SIZE = 50;
const MAX_WRITERS_NAMED = 4;
/** Operations that deal in files, and may not know the rows that they change. */
const BY_FILES = new Set(["commit", "rest", "restore"]);

export function History({ table, target, route }: TabProps) {
  const fromVersion = versionIn(route.query, "from");
  // The dialog is kept here, since its row leaves the page as new versions come.
  const [undoing, setUndoing] = useState<{ Dialog: typeof RevertDialog; entry: HistoryEntry }>();
  const page = useQuery({
    queryKey: keyOf(target, "history", fromVersion ?? table.version),
    queryFn: ({ signal }) =>
      api.tables.listHistory({ ...target, fromVersion, pageSize: PAGE_SIZE }, { signal }),
    placeholderData: keepPreviousData,
  });
  const columns: Column<HistoryEntry>[] = [
    {
      title: "Version",
      isNumeric: true,
      cell: ({ version }) => (
        <a
          data-row
          title="See the rows that it changed"
          href={tableLink(table.name, "rows", { version, changes: "" })}
        >
          {String(version)}
        </a>
      ),
    },
    { title: "Time", cell: ({ timestamp }) => <Instant time={timestamp} /> },
    {
      title: "Operation",
      cell: ({ operation, transactions }) =>
        [...new Set(transactions.map((each) => each.operation))].join(", ") || operation,
    },
    { title: "Writers", cell: (entry) => <WritersOf entry={entry} /> },
    rowColumn("Inserted", "rowsInserted", "good"),
    rowColumn("Updated", "rowsUpdated", ""),
    rowColumn("Deleted", "rowsDeleted", "bad"),
    {
      title: "Files",
      isNumeric: true,
      cell: ({ filesAdded, filesRemoved }) => (
        <span className="quiet">
          +{number(filesAdded)} −{number(filesRemoved)}
        </span>
      ),
    },
    {
      title: "Undo",
      isNumeric: true,
      cell: (entry) => (
        <span className="row-tools">
          <ActionButton
            target={target}
            right="admin"
            label={`Revert version ${entry.version}`}
            onClick={() => setUndoing({ Dialog: RevertDialog, entry })}
          >
            Revert
          </ActionButton>
          <ActionButton
            target={target}
            right="admin"
            label={`Restore version ${entry.version}`}
            onClick={() => setUndoing({ Dialog: RestoreDialog, entry })}
          >
            Restore
          </ActionButton>
        </span>
      ),
    },
  ];
  const newer = (fromVersion ?? table.version) + BigInt(PAGE_SIZE);
  const isNewest = fromVersion === undefined || fromVersion >= table.version;
  const fields = { from: { ...VERSION_FIELD, "aria-label": "Start at version", placeholder: "Version" } };
  return (
    <Card
      title="History"
      tools={<FilterForm route={route} onRepeat={page.refetch} button="Go" fields={fields} />}
    >
      <Loaded query={page}>
        {({ commits, nextPageToken }) => (
          <>
            {commits.length > 0 ? (
              <Grid
                items={commits}
                columns={columns}
                keyOf={({ version }) => version}
                isChosen={({ version }) => version === fromVersion}
              />
            ) : (
              <Empty
                title={
                  fromVersion === undefined
                    ? "The table has no versions yet"
                    : "History does not reach back that far"
                }
              />
            )}
            <Pager
              links={{
                Newest: !isNewest && amended(route, { from: undefined }),
                Newer: newer < table.version && amended(route, { from: newer }),
                Older: nextPageToken !== "" && amended(route, { from: (commits.at(-1)?.version ?? 1n) - 1n }),
              }}
            />
          </>
        )}
      </Loaded>
      {undoing && (
        <undoing.Dialog target={target} entry={undoing.entry} onClose={() => setUndoing(undefined)} />
      )}
    </Card>
  );
}

function rowColumn(
  title: string,
  field: "rowsInserted" | "rowsUpdated" | "rowsDeleted",
  tone: string,
): Column<HistoryEntry> {
  return {
    title,
    isNumeric: true,
    cell: (entry) => {
      const { transactions } = entry;
      if (isUncounted(entry))
        return (
          <span className="quiet" title="Not recorded. The version's link shows its rows.">
            ?
          </span>
        );
      const rows = sumBy(transactions, (each) => Number(each[field]));
      return rows > 0 && <span className={tone}>{number(rows)}</span>;
    },
  };
}

/** Files need not come or go for rows to change: a delete may only mask them. */
function isUncounted({ version, transactions, filesAdded, filesRemoved }: HistoryEntry): boolean {
  const changesFiles = filesAdded + filesRemoved > 0n;
  if (transactions.length === 0) return version > 0n || changesFiles;
  const silent = transactions.filter(
    (each) => each.operation !== "optimize" && each.rowsInserted + each.rowsUpdated + each.rowsDeleted === 0n,
  );
  return (
    silent.some(({ operation }) => BY_FILES.has(operation)) ||
    (silent.length === transactions.length && changesFiles)
  );
}

function WritersOf({ entry: { transactions, engine } }: { entry: HistoryEntry }) {
  if (transactions.length === 0) return <span className="quiet">{engine || "another engine"}</span>;
  const writers = [
    ...groupBy(transactions, ({ writer, principal }) =>
      writer && principal ? `${writer} (${principal})` : writer || principal,
    ),
  ];
  return (
    <ul className="inline">
      {writers.slice(0, MAX_WRITERS_NAMED).map(([name, own]) => (
        <li key={name}>
          <Name>{name}</Name>
          {own.length > 1 && <span className="quiet"> ×{own.length}</span>}
        </li>
      ))}
      {writers.length > MAX_WRITERS_NAMED && (
        <li className="quiet" title={writers.map(([name]) => name).join(", ")}>
          {writers.length - MAX_WRITERS_NAMED} more
        </li>
      )}
    </ul>
  );
}
