import { useQuery } from "@tanstack/react-query";
import type { Column } from "../../../lib/gen/lakegate/v1/layout_pb.ts";
import { api } from "../api.ts";
import { Card, Facts, Grid } from "../parts/layout.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { keyOf } from "../reads.ts";
import type { TabProps } from "./tab.ts";

export function Schema({ table, target }: TabProps) {
  const columns = useQuery({
    queryKey: keyOf(target, "columns", table.schema),
    queryFn: async ({ signal }) =>
      flattened(
        (await api.tables.getTable({ ...target, withLayout: true }, { signal })).layout?.columns ?? [],
      ),
  });
  const properties = Object.entries(table.properties).sort(([left], [right]) => (left < right ? -1 : 1));
  return (
    <div className="columns">
      <Card title="Columns">
        <Loaded query={columns}>
          {(items) => (
            <Grid
              items={items}
              keyOf={(_item, index) => index}
              columns={[
                {
                  title: "Name",
                  cell: ({ parent, column }) => (
                    <code>
                      <span className="quiet">{parent}</span>
                      {column.name}
                    </code>
                  ),
                },
                {
                  title: "Type",
                  cell: ({ column }) => (
                    <code>
                      {column.type}
                      {column.nullable ? "" : " not null"}
                    </code>
                  ),
                },
                { title: "Comment", cell: ({ column }) => column.comment },
              ]}
            />
          )}
        </Loaded>
      </Card>
      <div>
        <Card title="Storage">
          <div className="padded">
            <Facts
              facts={{
                Location: <code>{table.location}</code>,
                Metadata: table.metadataLocation && <code>{table.metadataLocation}</code>,
                Id: <code>{table.tableId}</code>,
                "Partitioned by": table.partitionBy.join(", ") || "nothing",
                Features: table.features.join(", "),
              }}
            />
          </div>
        </Card>
        <Card title="Properties">
          {properties.length > 0 ? (
            <Grid
              items={properties}
              keyOf={([name]) => name}
              columns={[
                { title: "Name", cell: ([name]) => <code>{name}</code> },
                { title: "Value", cell: ([, value]) => <code>{value}</code> },
              ]}
            />
          ) : (
            <Empty title="None is set" />
          )}
        </Card>
      </div>
    </div>
  );
}

function flattened(columns: readonly Column[], parent = ""): { parent: string; column: Column }[] {
  return columns.flatMap((column) => [
    { parent, column },
    ...flattened(column.children, `${parent}${column.name}.`),
  ]);
}
