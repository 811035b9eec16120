import { sumBy } from "../../../../lib/collections.ts";
import { addTableGauge } from "../../../../lib/telemetry/gauges.ts";
import { OTHER_TABLES } from "../../../../lib/telemetry/metrics.ts";
import type { Catalog } from "../catalog.ts";
import type { Agenda } from "./agenda.ts";
import type { Size } from "./table-size.ts";
import { upkeepOf } from "./table-upkeep.ts";

/** Of each gauge. Idle tables have series too, so these take none of the labels that the counters share. */
const MAX_SERIES = 5_000;

/** Each table that is in memory or takes part in upkeep has its files and bytes, and the latter its last upkeep. */
export function addUpkeepGauges({ context, tables }: Catalog, agenda: Agenda): void {
  const { registry } = context.metrics;
  const ofSizes = (measure: keyof Size) => async () => {
    const values = new Map<string, number>();
    for (const [name, { last }] of agenda.notes()) if (last) values.set(name, last[measure]);
    for (const table of tables.all) {
      const size = table.head.redirect ? undefined : await upkeepOf(table)?.size.readAtOnce();
      const value = size?.[measure];
      if (value !== undefined) values.set(table.name, value);
    }
    return bounded([...values], (all) => sumBy(all, (each) => each));
  };
  addTableGauge(registry, "table_files", "Data files in the table's newest version", ofSizes("files"));
  addTableGauge(registry, "table_bytes", "The size of those files", ofSizes("bytes"));
  addTableGauge(
    registry,
    "table_last_upkeep_timestamp_seconds",
    "When the table's upkeep last succeeded, or 0 if it has yet to",
    () =>
      bounded(
        [...agenda.notes()].map(([name, { last }]) => [name, (last?.atMs ?? 0) / 1000]),
        (all) => all.reduce((oldest, each) => Math.min(oldest, each)),
      ),
  );
}

function bounded(values: [string, number][], join: (values: number[]) => number): [string, number][] {
  const others = values.slice(MAX_SERIES).map(([, value]) => value);
  return others.length === 0 ? values : [...values.slice(0, MAX_SERIES), [OTHER_TABLES, join(others)]];
}
