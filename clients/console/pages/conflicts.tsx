import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { Conflict } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import { api } from "../api.ts";
import { Card, Grid } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { Age, Name } from "../parts/values.tsx";
import { activityOf, DAY_MS, keyOf, REFRESH_MS } from "../reads.ts";
import { amended, type Route, tableLink } from "../route.ts";
import { ConflictDetail } from "./conflict-detail.tsx";
import { Rivalries } from "./rivalries.tsx";
import type { TabProps } from "./tab.ts";

const PAGE_SIZE = 50;

export function Conflicts({ table, target, route }: TabProps) {
  const [loser, winner, id] = ["loser", "winner", "id"].map((name) => route.query.get(name) ?? undefined);
  const [shown, setShown] = useState(PAGE_SIZE);
  const activity = useQuery(activityOf(target, 30 * DAY_MS));
  const list = useQuery({
    queryKey: keyOf(target, "conflicts", [loser, winner, shown]),
    queryFn: async ({ signal }) =>
      (await api.commits.listConflicts({ ...target, loser, winner, limit: shown + 1 }, { signal })).conflicts,
    refetchInterval: REFRESH_MS,
    placeholderData: keepPreviousData,
  });
  const isFiltered = loser !== undefined || winner !== undefined;
  // Without an id in the link, the newest is explained, and stays while newer ones come.
  const [first, setFirst] = useState<{ route: Route; id: string }>();
  const newest = list.isPlaceholderData ? undefined : list.data?.[0]?.id;
  if (newest && first?.route !== route) setFirst({ route, id: newest });
  const chosen = id ?? (first?.route === route ? first.id : undefined);
  if (list.data?.length === 0 && !list.isPlaceholderData && !isFiltered && !id && !list.error) {
    return (
      <section className="card">
        <Empty title="No conflicts">
          Writers conflict only when one changes a row that another has read.
        </Empty>
      </section>
    );
  }
  const listing = (conflicts: readonly Conflict[]) => (
    <>
      <Grid
        items={conflicts.slice(0, shown)}
        keyOf={(conflict) => conflict.id}
        isChosen={(conflict) => conflict.id === chosen}
        columns={[
          {
            title: "When",
            cell: (conflict) => (
              <a data-row href={amended(route, { id: conflict.id })}>
                <Age since={conflict.time} suffix=" ago" />
              </a>
            ),
          },
          { title: "Loser", cell: (conflict) => <Name>{conflict.loser}</Name> },
          { title: "Winner", cell: (conflict) => <Name>{conflict.winner}</Name> },
          {
            title: "Over",
            cell: ({ predicate, reason }) => <code className="clipped">{predicate || reason}</code>,
          },
        ]}
      />
      {conflicts.length > shown && (
        <div className="pager">
          <button type="button" onClick={() => setShown(shown * 2)}>
            Show more
          </button>
        </div>
      )}
    </>
  );
  return (
    <div className="columns">
      <div>
        <Card
          title="Who lost to whom"
          tools={<span className="quiet">of the last 1,000 conflicts, within 30 days</span>}
        >
          <Loaded query={activity}>
            {({ rivalries }) => (
              <div className="bounded">
                <Rivalries
                  table={table.name}
                  rivalries={rivalries}
                  isChosen={(pair) => pair.loser === loser && pair.winner === winner}
                />
              </div>
            )}
          </Loaded>
        </Card>
        <Card
          title="Conflicts"
          tools={isFiltered && <a href={tableLink(table.name, "conflicts")}>Show those of all writers</a>}
        >
          <Loaded query={list}>
            {(conflicts) =>
              conflicts.length > 0 ? listing(conflicts) : <Empty title="No such conflict is kept" />
            }
          </Loaded>
        </Card>
      </div>
      {chosen && <ConflictDetail target={target} id={chosen} />}
    </div>
  );
}
