import type { Run } from "./server.ts";

/** One line of the result. */
export interface Row {
  readonly workload: string;
  readonly lakegate: string;
  readonly comparedWith: string;
  readonly result: string;
  readonly target: string;
  readonly isMet: boolean;
}

export const FORMAT_NAMES = { delta: "Delta", iceberg: "Iceberg" } as const;
export const PEER_NAMES = { delta: "delta-rs", iceberg: "PyIceberg" } as const;

export function percentile(values: readonly number[], share: number): number {
  return (
    values.toSorted((left, right) => left - right)[
      Math.min(values.length - 1, Math.floor(values.length * share))
    ] ?? Number.NaN
  );
}

export function median(values: readonly number[]): number {
  return percentile(values, 0.5);
}

export function medianRun(runs: readonly Run[]): Run {
  return {
    wallMs: median(runs.map(({ wallMs }) => wallMs)),
    cpuMs: median(runs.map(({ cpuMs }) => cpuMs)),
    latenciesMs: [],
  };
}

export function describeCost({ wallMs, cpuMs }: Run): string {
  return `${figure(wallMs)} ms, ${figure(cpuMs)} ms CPU`;
}

export function perSecond({ latenciesMs, wallMs }: Run): number {
  return (latenciesMs.length / wallMs) * 1000;
}

export function figure(value: number): string {
  return value.toLocaleString("en-US", { maximumSignificantDigits: value < 10 ? 2 : 3 });
}

export function describeRate(run: Run): string {
  return `${figure(perSecond(run))}/s, ${figure(run.cpuMs / run.latenciesMs.length)} ms CPU each`;
}

export const HEADER =
  "| Workload | Lakegate | Compared with | Result | Target | Met |\n|---|---|---|---|---|---|";

export function formatRow({ workload, lakegate, comparedWith, result, target, isMet }: Row): string {
  return `| ${[workload, lakegate, comparedWith, result, target, isMet ? "yes" : "**no**"].join(" | ")} |`;
}
