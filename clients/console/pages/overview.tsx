import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import type { GetTableHealthResponse } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import { count } from "../../../lib/words.ts";
import { OptimizeButton, VacuumButton } from "../actions/upkeep.tsx";
import { api } from "../api.ts";
import { ActivityCharts } from "../parts/activity-chart.tsx";
import { Badge, Card } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { number, size } from "../parts/values.tsx";
import { activityOf, DAY_MS, HOUR_MS, keyOf } from "../reads.ts";
import { amended } from "../route.ts";
import { Rivalries } from "./rivalries.tsx";
import type { TabProps } from "./tab.ts";
import { WorkList } from "./work.tsx";

const SPANS = new Map([
  ["1h", HOUR_MS],
  ["6h", 6 * HOUR_MS],
  ["24h", DAY_MS],
  ["7d", 7 * DAY_MS],
  ["30d", 30 * DAY_MS],
]);
const RIVALRIES_SHOWN = 5;
/** A full look lists the table's folder, so it is not repeated unasked. */
const HEALTH_KEPT_MS = 60_000;

export function Overview({ table, target, route }: TabProps) {
  const spanMs = SPANS.get(route.query.get("span") ?? "") ?? HOUR_MS;
  const activity = useQuery(activityOf(target, spanMs));
  const examine = (quick: boolean) => ({
    queryKey: keyOf(target, "health", quick),
    queryFn: ({ signal }: { signal: AbortSignal }) =>
      api.insight.getTableHealth({ ...target, quick }, { signal }),
    staleTime: HEALTH_KEPT_MS,
    refetchOnWindowFocus: false,
  });
  const quick = useQuery(examine(true));
  const isPartial = quick.data !== undefined && quick.data.metadataBytes === undefined;
  const full = useQuery({ ...examine(false), enabled: isPartial });
  const health = isPartial && !full.isPending ? full : quick;
  const isExamining = quick.isFetching || full.isFetching;
  return (
    <>
      <Card
        title="Health"
        tools={
          <div className="tools">
            {isExamining && <span className="spinner" role="status" aria-label="Examining" />}
            {health.data && health.data.version !== table.version && (
              <button type="button" onClick={() => void health.refetch()}>
                As of version {String(health.data.version)}: refresh
              </button>
            )}
            <OptimizeButton target={target} />
            <VacuumButton target={target} />
          </div>
        }
      >
        <Loaded query={health}>
          {(data) => <Health health={data} isFinal={!isPartial || health === full} />}
        </Loaded>
      </Card>
      <Card
        title="Activity"
        tools={
          <nav className="segments" aria-label="Span">
            {[...SPANS].map(([span, ms]) => (
              <a key={span} href={amended(route, { span })} aria-current={ms === spanMs}>
                {span}
              </a>
            ))}
          </nav>
        }
      >
        <Loaded query={activity}>
          {({ periods }) =>
            periods.some(({ commits, conflicts }) => commits + conflicts > 0n) ? (
              <ActivityCharts periods={periods} showsDays={spanMs > DAY_MS} />
            ) : (
              <Empty title="No commit went through Lakegate in that time">
                Choose a longer span. History has other engines' commits too.
              </Empty>
            )
          }
        </Loaded>
      </Card>
      <div className="columns">
        <Card title="Who lost to whom">
          <Loaded query={activity}>
            {({ rivalries }) => (
              <Rivalries table={table.name} rivalries={rivalries.slice(0, RIVALRIES_SHOWN)} />
            )}
          </Loaded>
        </Card>
        <Card title="Running work">
          <WorkList ofTable={table.name} />
        </Card>
      </div>
    </>
  );
}

function Health({ health, isFinal }: { health: GetTableHealthResponse; isFinal: boolean }) {
  const inFiles = (files: bigint | undefined) => (files === undefined ? "" : `in ${count(files, "file")}`);
  return (
    <>
      <dl className="figures">
        <Figure title="Rows" value={number(health.rows)}>
          {size(health.bytes)} {inFiles(health.files)}
        </Figure>
        <Figure title="Small files" value={number(health.smallFiles)}>
          the target is {size(health.targetFileSizeBytes)}
        </Figure>
        <Figure title="Deleted rows" value={number(health.deletedRows)}>
          {count(health.deleteFiles, "delete file")}
        </Figure>
        <Figure title="Metadata" value={size(health.metadataBytes)}>
          {inFiles(health.metadataFiles)}
        </Figure>
        <Figure title="Reclaimable" value={size(health.reclaimableBytes)}>
          {health.retainedBytes !== undefined && `${size(health.retainedBytes)} more is kept for history`}
        </Figure>
      </dl>
      <ul className="advice">
        {health.advice.map(({ step, effect, isPressing }) => (
          <li key={step}>
            <Badge tone={isPressing ? "warning" : undefined}>
              {isPressing ? "Needs" : "Could"} {step}
            </Badge>{" "}
            {effect}
          </li>
        ))}
        {health.isDamaged && (
          <li>
            <Badge tone="bad">Damaged</Badge> A file that the table needs is missing or unreadable.
          </li>
        )}
        {isFinal && !health.isDamaged && health.advice.length === 0 && (
          <li>
            <Badge tone="good">Healthy</Badge> No step would help.
          </li>
        )}
        {health.hasUpkeep && <li className="quiet">Upkeep looks after this table.</li>}
        {isFinal &&
          health.notes.map((note) => (
            <li key={note} className="quiet">
              {note}
            </li>
          ))}
      </ul>
    </>
  );
}

function Figure({ title, value, children }: { title: string; value: string; children: ReactNode }) {
  return (
    <div>
      <dt>{title}</dt>
      <dd>
        <strong>{value}</strong>
        {children}
      </dd>
    </div>
  );
}
