// Each mutation breaks one rule. `edits` are [file, text, replacement], and the text must occur exactly once.
// `violates` names the checker's rules that may catch it. `activities` and `faults` narrow the search.

const CHECK = "services/rewriter/tasks/check.ts";
const COMMIT = "services/coordinator/commit";
const IN_REWRITER = { rewriter: "real", faults: "none", violates: ["serial"] };

export const MUTATIONS = {
  "one-signed-count": {
    ...IN_REWRITER,
    rule: "weights are summed for each distinct row value",
    activities: "transaction,job",
    edits: [
      [
        CHECK,
        /\$\{columnList\(fields\)\}(?=\s+FROM weighted)/,
        "any_value(c1) AS c1, any_value(c2) AS c2, any_value(c3) AS c3",
      ],
      [CHECK, /GROUP BY _winner, .*/, "GROUP BY _winner"],
    ],
  },
  "no-added-side": {
    ...IN_REWRITER,
    rule: "a row that a winner added can conflict",
    activities: "transaction,blindJob",
    edits: [[CHECK, "_sum <> 0 AND _first_read", "_sum < 0 AND _first_read"]],
  },
  "no-removed-side": {
    ...IN_REWRITER,
    rule: "a row that a winner removed can conflict",
    activities: "transaction,job",
    edits: [[CHECK, "(_sum < 0 AND _is_own) OR (_sum <> 0 AND", "(_sum > 0 AND"]],
  },
  "one-way-bitmap-diff": {
    ...IN_REWRITER,
    rule: "two vectors of one file are compared both ways",
    // A row that comes back unseen also fails to cancel a removed copy, which refuses a transaction wrongly.
    violates: ["serial", "needless"],
    activities: "transaction,restore,outsider",
    edits: [[CHECK, "difference(earlier, later)", "difference(earlier, earlier)"]],
  },
  "no-request-id-check": {
    rule: "request ids are checked again after a lost race",
    violates: ["once"],
    activities: "statement,blindJob",
    edits: [[`${COMMIT}/sequencer.ts`, "if (settled) return settled;", ""]],
  },
  "no-fence": {
    rule: "an earlier holder of a writer's name is fenced",
    violates: ["fence"],
    activities: "writer",
    edits: [["services/coordinator/writers/rules.ts", "BigInt(record.fence) === fence", "true"]],
  },
  "no-vacuum-pin": {
    rule: "vacuum keeps the files of prepared epochs",
    violates: ["readable", "needless"],
    activities: "writer,vacuum",
    edits: [["services/coordinator/lifecycle/unused-files.ts", "await preparedPaths(table)", "[]"]],
  },
  "cleanup-after-unknown": {
    rule: "nothing is deleted because of an unknown outcome",
    violates: ["readable"],
    activities: "statement",
    edits: [[`${COMMIT}/commit.ts`, 'hasReason(error, "OUTCOME_UNKNOWN")', "false"]],
  },
  "no-vacuum-list": {
    rule: "a commit cannot bring in a file that vacuum has listed",
    violates: ["readable"],
    activities: "blindJob,vacuum",
    edits: [["services/coordinator/lifecycle/vacuum-lists.ts", "this.#announced.length === 0", "true"]],
  },
  "no-check-in-sequencer": {
    rule: "the sequencer screens the winners that arrived during validation",
    violates: ["serial", "counts"],
    activities: "transaction,job,blindJob",
    edits: [[`${COMMIT}/sequencer.ts`, "!isHarmless || ", ""]],
  },
  "no-row-tier": {
    rule: "transactions on different rows both commit",
    violates: ["needless"],
    activities: "transaction,job",
    edits: [
      [`${COMMIT}/validation.ts`, "await this.#askRowTier(suspects)", '"disabled"'],
      [`${COMMIT}/validation.ts`, ", fallback: answer", ""],
    ],
  },
  "stale-reads": {
    rule: "a read confirms that its snapshot is the newest",
    violates: ["fresh"],
    activities: "statement,read",
    edits: [["services/coordinator/tables/reads.ts", "await table.sequencer.newest()", "table.head"]],
  },
  "lost-wake-up": {
    rule: "a transaction that loses a race goes on",
    violates: ["live"],
    activities: "statement,blindJob",
    edits: [[`${COMMIT}/sequencer.ts`, "this.#queue.unshift(...members);", ""]],
  },
};
