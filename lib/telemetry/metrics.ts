import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";

/** Tables past this many share one label, so that the number of series is bounded. */
const MAX_TABLE_LABELS = 1_000;
export const OTHER_TABLES = "_other";
const SECONDS = exponentialBuckets(0.001, 2.5, 14);

/** Every metric of one process. */
export class Metrics {
  readonly registry = new Registry();
  readonly #tableLabels = new Set<string>();

  readonly commits = this.counter("commits", "Write requests, by how they ended", ["table", "outcome"]);
  readonly conflicts = this.counter("conflicts", "Refused transactions", ["table", "reason", "tier"]);
  readonly conflictsAvoided = this.counter(
    "conflicts_avoided",
    "Transactions that committed past other commits, by the deepest tier needed to prove it safe",
    ["table", "tier"],
  );
  readonly rowTierFallbacks = this.counter("row_tier_fallbacks", "Row checks that gave no answer", [
    "table",
    "cause",
  ]);
  readonly rebases = this.counter("rebases", "Transactions that were repaired to fit changed files", [
    "table",
  ]);
  readonly overwrittenVersions = this.counter(
    "overwritten_versions",
    "Acknowledged versions that another engine overwrote",
    ["table"],
  );
  readonly redoneRequests = this.counter(
    "redone_requests",
    "Requests of overwritten versions that were committed again",
    ["table"],
  );
  readonly lostRequests = new Gauge({
    name: "lakegate_lost_requests",
    help: "Acknowledged requests that were overwritten in the last day, and could not be committed again",
    labelNames: ["table"],
    registers: [this.registry],
  });
  readonly deletesSkipped = this.counter(
    "deletes_skipped",
    "Keyed inserts that committed without deleting their key",
    ["table"],
  );
  readonly rewrittenFiles = this.counter("rewritten_files", "Data files replaced by a rewrite", ["table"]);
  readonly rewrittenRows = this.counter("rewritten_rows", "Rows written by rewrites", ["table"]);
  readonly rewrittenBytes = this.counter("rewritten_bytes", "Bytes written by rewrites", ["table"]);
  readonly upkeepFailures = this.counter("upkeep_failures", "Visits and compactions that failed", ["table"]);

  readonly commitSeconds = this.histogram(
    "commit_duration_seconds",
    "From a write request to its reply",
    ["operation"],
    SECONDS,
  );
  readonly groupSize = this.histogram(
    "commit_group_size",
    "Requests in one version",
    [],
    exponentialBuckets(1, 2, 11),
  );
  readonly taskSeconds = this.histogram(
    "task_duration_seconds",
    "Rewriter tasks, waiting included",
    ["task"],
    SECONDS,
  );
  readonly rewriteSize = this.histogram(
    "rewrite_size_bytes",
    "Bytes that one rewrite wrote",
    [],
    exponentialBuckets(1024, 4, 12),
  );

  tableLabel(name: string): string {
    if (this.#tableLabels.size < MAX_TABLE_LABELS) this.#tableLabels.add(name);
    return this.#tableLabels.has(name) ? name : OTHER_TABLES;
  }

  private counter<Label extends string>(name: string, help: string, labelNames: Label[]): Counter<Label> {
    return new Counter({ name: `lakegate_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  private histogram<Label extends string>(
    name: string,
    help: string,
    labelNames: Label[],
    buckets: number[],
  ): Histogram<Label> {
    return new Histogram({ name: `lakegate_${name}`, help, labelNames, buckets, registers: [this.registry] });
  }
}
