import { useQuery } from "@tanstack/react-query";
import type { SampleRow, SampleRowsResponse } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import { count } from "../../../lib/words.ts";
import { api } from "../api.ts";
import { FilterForm, VERSION_FIELD } from "../parts/filter-form.tsx";
import { Badge, Card, type Column, Grid } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { keyOf } from "../reads.ts";
import { amended, versionIn } from "../route.ts";
import type { TabProps } from "./tab.ts";

const LIMIT = 50;
const NUMERIC = /^(tinyint|smallint|int|bigint|float|double|decimal)\b/;
const FIELDS = {
  where: { "aria-label": "Condition", placeholder: "A SQL condition, such as id < 100", className: "search" },
  version: { ...VERSION_FIELD, "aria-label": "Version", placeholder: "Newest" },
};

const CHANGE: Column<SampleRow> = {
  title: "_change_type",
  cell: ({ changeType }) => (
    <Badge tone={/insert|postimage/.test(changeType) ? "good" : "bad"}>{changeType}</Badge>
  ),
};

export function Rows({ target, route }: TabProps) {
  const [where, version] = [route.query.get("where") || undefined, versionIn(route.query, "version")];
  const changes = route.query.has("changes");
  const sample = useQuery({
    queryKey: keyOf(target, "rows", where, version, changes),
    queryFn: ({ signal }) =>
      api.insight.sampleRows({ ...target, where, version, changes, limit: LIMIT }, { signal }),
    refetchOnWindowFocus: false,
  });
  return (
    <Card
      title={changes ? "Changed rows" : "Rows"}
      tools={
        <div className="tools">
          <FilterForm
            route={route}
            onRepeat={sample.refetch}
            button="Show"
            fields={changes ? { version: FIELDS.version } : FIELDS}
          />
          <nav className="segments" aria-label="Which rows">
            <a href={amended(route, { changes: undefined })} aria-current={!changes}>
              All
            </a>
            <a href={amended(route, { changes: "", where: undefined })} aria-current={changes}>
              Changed
            </a>
          </nav>
        </div>
      }
    >
      <Loaded query={sample}>
        {(data) =>
          data.rows.length > 0 ? (
            <Sample sample={data} />
          ) : (
            <Empty
              title={`Version ${data.version} ${changes ? "changed" : "has"} no ${where ? "such " : ""}rows`}
            />
          )
        }
      </Loaded>
    </Card>
  );
}

function Sample({ sample: { version, columns, rows, columnsLeftOut } }: { sample: SampleRowsResponse }) {
  return (
    <>
      <Grid
        items={rows}
        keyOf={(_row, index) => index}
        columns={[
          ...(rows[0]?.changeType ? [CHANGE] : []),
          ...columns.map(({ name, type }, index) => ({
            title: name,
            isNumeric: NUMERIC.test(type),
            cell: ({ cells }: SampleRow) => {
              const text = cells[index]?.text;
              return text === undefined ? (
                <em className="quiet">NULL</em>
              ) : (
                <code className="clipped" title={text}>
                  {text}
                </code>
              );
            },
          })),
        ]}
      />
      <p className="padded quiet">
        {rows.length === LIMIT ? `A sample of ${LIMIT} rows` : count(rows.length, "row")} of version{" "}
        {String(version)}, in no order.
        {columnsLeftOut > 0 && ` Left out: ${count(columnsLeftOut, "column")}.`}
      </p>
    </>
  );
}
