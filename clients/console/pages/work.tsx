import { useQuery } from "@tanstack/react-query";
import type { Work, WorkProgress } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import { api } from "../api.ts";
import { type Column, Grid } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { Age, number } from "../parts/values.tsx";
import { tableLink, useTitle } from "../route.ts";

const POLL_MS = 1_000;
const MAX_SHOWN = 100;

const TABLE: Column<Work> = {
  title: "Table",
  cell: ({ table }) => (
    <a data-row className="name" href={tableLink(table)}>
      {table}
    </a>
  ),
};
const COLUMNS: Column<Work>[] = [
  { title: "Operation", cell: ({ operation }) => operation },
  { title: "By", cell: ({ writer, principal }) => <bdi>{writer || principal}</bdi> },
  { title: "For", isNumeric: true, cell: ({ startedAt }) => <Age since={startedAt} /> },
  { title: "Progress", isNumeric: true, cell: ({ progress }) => <Progress progress={progress} /> },
];

export function useWork(ofTable: string | undefined) {
  return useQuery({
    queryKey: ["work", ofTable],
    queryFn: ({ signal }) => api.insight.listWork({ ofTable }, { signal }),
    refetchInterval: POLL_MS,
    staleTime: 0,
  });
}

export function WorkPage() {
  useTitle("Running work");
  return (
    <>
      <header className="heading">
        <h1>Running work</h1>
      </header>
      <section className="card" aria-label="Running work">
        <WorkList />
      </section>
    </>
  );
}

export function WorkList({ ofTable }: { ofTable?: string }) {
  return (
    <Loaded query={useWork(ofTable)}>
      {({ work, unreachable }) => (
        <>
          {unreachable.length > 0 && (
            <p className="stale" role="alert">
              The work of these coordinators is missing: {unreachable.join(", ")}.
            </p>
          )}
          {work.length > 0 ? (
            <Grid
              items={work.slice(0, MAX_SHOWN)}
              columns={ofTable ? COLUMNS : [TABLE, ...COLUMNS]}
              keyOf={(_work, index) => index}
            />
          ) : (
            <Empty title="Nothing is running">
              Writes, maintenance and upkeep show here while they last.
            </Empty>
          )}
          {work.length > MAX_SHOWN && <p className="padded quiet">These are the {MAX_SHOWN} oldest.</p>}
        </>
      )}
    </Loaded>
  );
}

export function Progress({ progress }: { progress: WorkProgress | undefined }) {
  if (!progress?.total) return <span className="spinner" role="status" aria-label="Working" />;
  const { done, total, unit } = progress;
  return (
    <span className="gauge">
      {number(done)} of {number(total)} {unit}
      <progress aria-label={unit} value={Number(done)} max={Number(total)} />
    </span>
  );
}
