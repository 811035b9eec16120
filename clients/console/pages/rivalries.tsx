import type { Rivalry } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import { Grid } from "../parts/layout.tsx";
import { Empty } from "../parts/states.tsx";
import { Age, Name, number } from "../parts/values.tsx";
import { tableLink } from "../route.ts";

interface Props {
  readonly table: string;
  /** The most frequent first. */
  readonly rivalries: readonly Rivalry[];
  isChosen?(rivalry: Rivalry): boolean;
}

export function Rivalries({ table, rivalries, isChosen }: Props) {
  const [most] = rivalries;
  if (!most) return <Empty title="No writer has lost a conflict in that time" />;
  return (
    <Grid
      items={rivalries}
      keyOf={({ loser, winner }) => JSON.stringify([loser, winner])}
      isChosen={isChosen}
      columns={[
        {
          title: "Writers",
          cell: ({ loser, winner }) => (
            <a href={tableLink(table, "conflicts", { loser, winner })}>
              <Name>{loser}</Name> <span className="quiet">lost to</span> <Name>{winner}</Name>
            </a>
          ),
        },
        {
          title: "Conflicts",
          isNumeric: true,
          cell: ({ conflicts }) => (
            <span className="gauge">
              <progress className="bad" aria-hidden value={Number(conflicts)} max={Number(most.conflicts)} />
              <strong>{number(conflicts)}</strong>
            </span>
          ),
        },
        { title: "Last", isNumeric: true, cell: ({ lastTime }) => <Age since={lastTime} suffix=" ago" /> },
      ]}
    />
  );
}
