import { collectDefaultMetrics, Gauge, type Metric, Registry } from "prom-client";

/** A gauge whose value is asked for at each scrape. */
export function addGauge(registry: Registry, name: string, help: string, read: () => number): void {
  new Gauge({
    name: `lakegate_${name}`,
    help,
    registers: [registry],
    collect() {
      this.set(read());
    },
  });
}

type TableValues = Iterable<readonly [table: string, value: number]>;

/** The same with a value for each table's label. */
export function addTableGauge(
  registry: Registry,
  name: string,
  help: string,
  read: () => TableValues | Promise<TableValues>,
): void {
  new Gauge({
    name: `lakegate_${name}`,
    help,
    labelNames: ["table"],
    registers: [registry],
    async collect() {
      const values = await read();
      this.reset();
      for (const [table, value] of values) this.set({ table }, value);
    },
  });
}

let processRegistry: Registry | undefined;

/** CPU, memory and event loop. Their monitors cannot be stopped, so a process has one set. */
export function addProcessMetrics(registry: Registry): void {
  if (!processRegistry) {
    processRegistry = new Registry();
    collectDefaultMetrics({ register: processRegistry });
  }
  for (const { name } of processRegistry.getMetricsAsArray()) {
    registry.registerMetric(processRegistry.getSingleMetric(name) as Metric);
  }
}
