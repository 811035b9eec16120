import { Counter, Gauge } from "prom-client";
import { groupBy } from "../../../../lib/collections.ts";
import type { Context } from "../../engine/context.ts";
import type { Epoch, WriterRecord } from "./record.ts";

interface Source {
  readonly knownRecords: readonly WriterRecord[];
}

const byContext = new WeakMap<Context["metrics"], WriterMetrics>();

export function writerMetricsOf(context: Context): WriterMetrics {
  const metrics = byContext.get(context.metrics) ?? new WriterMetrics(context);
  byContext.set(context.metrics, metrics);
  return metrics;
}

/** The gauges cover the tables in memory that have writers. */
class WriterMetrics {
  readonly deletesSkipped: Counter<"table">;
  readonly #labels = new Map<Source, string>();

  constructor({ metrics, environment }: Context) {
    const common = { labelNames: ["table"] as const, registers: [metrics.registry] };
    this.deletesSkipped = new Counter({
      ...common,
      name: "lakegate_deletes_skipped_total",
      help: "Keyed inserts that committed without deleting their key",
    });
    const addGauge = (name: string, help: string, measure: (epochs: Epoch[]) => number): void => {
      const gauge: Gauge<"table"> = new Gauge({
        ...common,
        name,
        help,
        collect: () => {
          gauge.reset();
          for (const [table, sources] of groupBy(this.#labels, ([, label]) => label)) {
            const records = sources.flatMap(([source]) => source.knownRecords);
            if (records.length > 0)
              gauge.set({ table }, measure(records.flatMap(({ prepared }) => prepared)));
          }
        },
      });
    };
    addGauge(
      "lakegate_prepared_epochs",
      "Epochs that wait for a commit or an abort",
      (epochs) => epochs.length,
    );
    addGauge(
      "lakegate_prepared_epoch_age_seconds",
      "How long the oldest prepared epoch has waited",
      (epochs) =>
        epochs.reduce(
          (oldest, { preparedMs }) => Math.max(oldest, (environment.now() - preparedMs) / 1000),
          0,
        ),
    );
  }

  watch(source: Source, tableLabel: string): void {
    this.#labels.set(source, tableLabel);
  }

  forget(source: Source): void {
    this.#labels.delete(source);
  }
}
