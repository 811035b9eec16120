// What the dashboard shows, in order. Each query is [legend, PromQL].

const ANY = '{namespace=~"$namespace"}';
const TABLES = '{namespace=~"$namespace",table=~"$table"}';
/** More lines than this cannot be told apart. */
const TOP = 10;

const only = (selector, matcher) => selector.replace("}", `,${matcher}}`);
const rate = (metric, selector) => `rate(lakegate_${metric}${selector}[$__rate_interval])`;
const perSecond = (metric, by, selector = TABLES) => `sum by (${by}) (${rate(metric, selector)})`;
const top = (query) => `topk(${TOP}, ${query})`;
const inRange = (metric, selector = TABLES) => `sum(increase(lakegate_${metric}${selector}[$__range]))`;

function quantile(fraction, metric, ...by) {
  return `histogram_quantile(${fraction}, ${perSecond(`${metric}_bucket`, ["le", ...by].join(", "), ANY)})`;
}

function quantiles(metric) {
  return [0.5, 0.95, 0.99].map((fraction) => [`p${fraction * 100}`, quantile(fraction, metric)]);
}

const REFUSED = only(TABLES, 'outcome="conflict"');

const conflicts = [
  {
    kind: "stat",
    title: "Conflict rate",
    description: "The share of write requests that were refused as conflicts, over the time range.",
    unit: "percentunit",
    warnAbove: 0.05,
    queries: [["", `${inRange("commits_total", REFUSED)} / ${inRange("commits_total")}`]],
  },
  {
    kind: "stat",
    title: "Conflicts",
    description: "Transactions that were refused, over the time range.",
    queries: [["", inRange("conflicts_total")]],
  },
  {
    kind: "stat",
    title: "Avoided by the row tier",
    description: "Transactions that committed only because their rows were compared, over the time range.",
    queries: [["", inRange("conflicts_avoided_total", only(TABLES, 'tier="row"'))]],
  },
  {
    kind: "stat",
    title: "Commits",
    description: "Write requests that committed, over the time range.",
    queries: [["", inRange("commits_total", only(TABLES, 'outcome="committed"'))]],
  },
  {
    title: "Conflict rate by table",
    description:
      "The share of each table's write requests that were refused. `lakegate conflicts TABLE` says why.",
    unit: "percentunit",
    queries: [
      [
        "{{table}}",
        top(`${perSecond("commits_total", "table", REFUSED)} / (${perSecond("commits_total", "table")} > 0)`),
      ],
    ],
  },
  {
    title: "Conflicts by reason",
    description: "What the winner did to the rows that the refused transaction read.",
    unit: "ops",
    isStacked: true,
    queries: [["{{reason}}", perSecond("conflicts_total", "reason")]],
  },
  {
    title: "Conflicts by tier",
    description:
      "`row` is a proven conflict. `partition` and `statistics` are doubts that no row check settled.",
    unit: "ops",
    isStacked: true,
    queries: [["{{tier}}", perSecond("conflicts_total", "tier")]],
  },
  {
    title: "Conflicts avoided by tier",
    description:
      "Transactions that committed past other commits, by the deepest tier needed to prove it safe.",
    unit: "ops",
    isStacked: true,
    queries: [["{{tier}}", perSecond("conflicts_avoided_total", "tier")]],
  },
  {
    title: "Rebases",
    description: "Transactions that were repaired because a file that they named had changed.",
    unit: "ops",
    queries: [["{{table}}", top(perSecond("rebases_total", "table"))]],
  },
  {
    title: "Row checks without an answer",
    description: "The verdict of the statistics tier stood, which may have refused a harmless transaction.",
    unit: "ops",
    isStacked: true,
    queries: [["{{cause}}", perSecond("row_tier_fallbacks_total", "cause")]],
  },
];

const commits = [
  {
    title: "Write requests by outcome",
    description: "`replayed` is a resend of a request that had committed. `unknown` needs a resend.",
    unit: "ops",
    isStacked: true,
    queries: [["{{outcome}}", perSecond("commits_total", "outcome")]],
  },
  {
    title: "Commit latency",
    description: "From a write request to its reply, at the table's owner. All tables.",
    unit: "s",
    queries: quantiles("commit_duration_seconds"),
  },
  {
    title: "Commit latency by operation, p99",
    description: "Statements include their row work. All tables.",
    unit: "s",
    queries: [["{{operation}}", quantile(0.99, "commit_duration_seconds", "operation")]],
  },
  {
    title: "Group size",
    description:
      "Requests in one version. It grows when requests come faster than storage writes. All tables.",
    queries: [
      ["mean", `sum(${rate("commit_group_size_sum", ANY)}) / sum(${rate("commit_group_size_count", ANY)})`],
      ["p99", quantile(0.99, "commit_group_size")],
    ],
  },
  {
    title: "Commit queue depth",
    description: "Transactions that wait for a version, on each coordinator.",
    queries: [["{{instance}}", `sum by (instance) (lakegate_commit_queue_depth${ANY})`]],
  },
  {
    title: "Task queue depth",
    description: "Tasks that wait for a rewriter. Conflict checks have a queue of their own.",
    queries: [["{{queue}}", `max by (queue) (lakegate_task_queue_depth${ANY})`]],
  },
];

const rewrites = [
  {
    title: "Bytes rewritten",
    description: "Much of it for few changed rows calls for merge-on-read.",
    unit: "Bps",
    queries: [["{{table}}", top(perSecond("rewritten_bytes_total", "table"))]],
  },
  {
    title: "Rows rewritten",
    description: "Rows written by rewrites, most of them only carried over.",
    unit: "rowsps",
    queries: [["{{table}}", top(perSecond("rewritten_rows_total", "table"))]],
  },
  {
    title: "Files rewritten",
    description: "Data files replaced by a rewrite.",
    unit: "ops",
    queries: [["{{table}}", top(perSecond("rewritten_files_total", "table"))]],
  },
  {
    title: "Size of a rewrite",
    description: "Bytes that one transaction's rewrites wrote. All tables.",
    unit: "bytes",
    width: 12,
    queries: quantiles("rewrite_size_bytes"),
  },
  {
    title: "Task latency, p99",
    description: "Rewriter tasks, waiting included. All tables.",
    unit: "s",
    width: 12,
    queries: [["{{task}}", quantile(0.99, "task_duration_seconds", "task")]],
  },
];

const writers = [
  {
    title: "Age of the oldest prepared epoch",
    description:
      "A line that keeps rising is a stuck epoch: its writer neither commits nor aborts it. The line ends when the idle table is unloaded.",
    unit: "s",
    queries: [["{{table}}", top(`max by (table) (lakegate_prepared_epoch_age_seconds${TABLES})`)]],
  },
  {
    title: "Prepared epochs",
    description: "Durable, and not yet visible to readers.",
    queries: [["{{table}}", top(`max by (table) (lakegate_prepared_epochs${TABLES})`)]],
  },
  {
    title: "Deletes skipped",
    description: "Inserts that were only written, because their writer's backfill has ended.",
    unit: "rowsps",
    queries: [["{{table}}", top(perSecond("deletes_skipped_total", "table"))]],
  },
];

const upkeep = [
  {
    title: "Files",
    description: "Data files of the tables that have most. A line that keeps rising asks for compaction.",
    queries: [["{{table}}", top(`max by (table) (lakegate_table_files${TABLES})`)]],
  },
  {
    title: "Bytes",
    description: "The data files of the newest version, without history.",
    unit: "bytes",
    queries: [["{{table}}", top(`max by (table) (lakegate_table_bytes${TABLES})`)]],
  },
  {
    title: "Time since the last upkeep",
    description: "A table that takes part is visited at least daily.",
    unit: "s",
    queries: [
      [
        "{{table}}",
        top(`time() - max by (table) (lakegate_table_last_upkeep_timestamp_seconds${TABLES} > 0)`),
      ],
    ],
  },
];

const cluster = [
  {
    title: "Open tables",
    width: 6,
    description: "Tables that each coordinator holds in memory.",
    queries: [["{{instance}}", `sum by (instance) (lakegate_tables_open${ANY})`]],
  },
  {
    title: "Forwarded calls",
    width: 6,
    description: "Calls that reached a replica that does not own their table.",
    unit: "ops",
    isStacked: true,
    queries: [["{{outcome}}", perSecond("forwarded_total", "outcome", ANY)]],
  },
  {
    title: "Tasks that coordinators ran",
    description: "Row work that a coordinator did itself, for want of Redis or a rewriter.",
    unit: "ops",
    width: 6,
    queries: [["{{instance}}", perSecond("task_fallbacks_total", "instance", ANY)]],
  },
  {
    title: "Redis reachable",
    width: 6,
    description: "1 if the process has a connection to Redis.",
    queries: [["{{instance}}", `min by (instance) (lakegate_redis_up${ANY})`]],
  },
];

export const ROWS = [
  { title: "Conflicts", panels: conflicts },
  { title: "Commits and queues", panels: commits },
  { title: "Rewrites", panels: rewrites },
  { title: "Two-phase writers", panels: writers },
  { title: "Tables and upkeep", panels: upkeep },
  { title: "Cluster", panels: cluster },
];
