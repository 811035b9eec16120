import { useQuery } from "@tanstack/react-query";
import { WriterPhase, type WriterStatus } from "../../../lib/gen/lakegate/v1/writer_pb.ts";
import { api } from "../api.ts";
import { Badge, Card, Grid } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { Age, Instant, Name, number } from "../parts/values.tsx";
import { keyOf, REFRESH_MS } from "../reads.ts";
import { tableLink } from "../route.ts";
import type { TabProps } from "./tab.ts";

const PHASES = {
  [WriterPhase.UNSPECIFIED]: "new",
  [WriterPhase.BACKFILL]: "backfill",
  [WriterPhase.STREAM]: "stream",
};

export function Writers({ table, target }: TabProps) {
  const writers = useQuery({
    queryKey: keyOf(target, "writers"),
    queryFn: async ({ signal }) => (await api.writers.listWriters(target, { signal })).writers,
    refetchInterval: REFRESH_MS,
  });
  const hint = (
    <span className="quiet">Lag counts from the oldest prepared epoch, or else from the last commit</span>
  );
  return (
    <>
      <Card title="Two-phase writers" tools={hint}>
        <Loaded query={writers}>
          {(items) =>
            items.length === 0 ? (
              <Empty title="The table has no two-phase writers">
                Streams and mirrors show here. History names all other writers.
              </Empty>
            ) : (
              <Grid
                items={items}
                keyOf={({ writer }) => writer}
                columns={[
                  {
                    title: "Writer",
                    cell: ({ writer }) => (
                      <strong>
                        <Name>{writer}</Name>
                      </strong>
                    ),
                  },
                  {
                    title: "Phase",
                    cell: ({ phase }) => <Badge>{PHASES[phase as keyof typeof PHASES]}</Badge>,
                  },
                  { title: "Position", cell: ({ state }) => <Position state={state} /> },
                  { title: "Epoch", isNumeric: true, cell: ({ committedEpoch }) => number(committedEpoch) },
                  {
                    title: "In version",
                    isNumeric: true,
                    cell: ({ committedVersion: from }) =>
                      from !== undefined && (
                        <a data-row href={tableLink(table.name, "history", { from })}>
                          {String(from)}
                        </a>
                      ),
                  },
                  { title: "Last commit", cell: ({ committedAt }) => <Instant time={committedAt} /> },
                  { title: "Lag", isNumeric: true, cell: ({ lagsSince }) => <Age since={lagsSince} /> },
                  {
                    title: "Prepared",
                    isNumeric: true,
                    cell: ({ prepared }) =>
                      prepared.length > 0 ? <Badge tone="warning">{prepared.length}</Badge> : 0,
                  },
                ]}
              />
            )
          }
        </Loaded>
      </Card>
      {writers.isSuccess && writers.data.length > 0 && <PreparedEpochs writers={writers.data} />}
    </>
  );
}

function PreparedEpochs({ writers }: { writers: readonly WriterStatus[] }) {
  const items = writers.flatMap(({ writer, prepared }) => prepared.map((epoch) => ({ writer, ...epoch })));
  return (
    <Card title="Prepared epochs">
      {items.length === 0 ? (
        <Empty title="No epoch waits for its commit" />
      ) : (
        <Grid
          items={items}
          keyOf={({ writer, epoch }) => `${epoch} ${writer}`}
          columns={[
            { title: "Writer", cell: ({ writer }) => <Name>{writer}</Name> },
            { title: "Epoch", isNumeric: true, cell: ({ epoch }) => number(epoch) },
            { title: "Position", cell: ({ state }) => <Position state={state} /> },
            { title: "Backfill chunk", cell: ({ backfillChunk }) => backfillChunk },
            { title: "Reserved until", cell: ({ reservedUntil }) => <Instant time={reservedUntil} /> },
            { title: "Waiting for", isNumeric: true, cell: ({ preparedAt }) => <Age since={preparedAt} /> },
          ]}
        />
      )}
    </Card>
  );
}

function Position({ state }: { state: string }) {
  return (
    <code className="clipped" title={state}>
      {state}
    </code>
  );
}
