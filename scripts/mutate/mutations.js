// Each mutation breaks one rule. `edits` are [file, text, replacement], and the text must occur exactly once.
// `violates` names the checker's rules that may catch it. `activities` and `faults` narrow the search.

const SUMS = "services/rewriter/check/sums.ts";
const ENGINE = "services/coordinator/engine";
const RULES = "services/coordinator/rules";
const OPERATIONS = "services/coordinator/operations";
const REST_COMMIT = "services/coordinator/api/iceberg-rest/commit.ts";
const IN_REWRITER = { rewriter: "real", faults: "none", violates: ["serial"] };

const ROW_CHECK = {
  "one-signed-count": {
    ...IN_REWRITER,
    rule: "weights are summed for each distinct row value",
    activities: "transaction,job",
    edits: [
      [
        SUMS,
        /AS _sum,\n.*AS _own_key.*/,
        "AS _sum, any_value(_key) AS _own_key, any_value(COLUMNS('^(_key|c[0-9]+)$')),",
      ],
      [SUMS, /GROUP BY \S+"_winner", "_key".* HAVING/, "GROUP BY _winner HAVING"],
    ],
  },
  "no-added-side": {
    ...IN_REWRITER,
    rule: "a row that a winner added can conflict",
    activities: "transaction,blindJob",
    edits: [[SUMS, "HAVING sum(_weight) <> 0", "HAVING sum(_weight) < 0"]],
  },
  "no-removed-side": {
    ...IN_REWRITER,
    rule: "a row that a winner removed can conflict",
    activities: "transaction,job",
    edits: [[SUMS, "HAVING sum(_weight) <> 0", "HAVING sum(_weight) > 0"]],
  },
  "one-way-bitmap-diff": {
    ...IN_REWRITER,
    rule: "two vectors of one file are compared both ways",
    // A row that comes back unseen also fails to cancel a removed copy, which refuses a transaction wrongly.
    violates: ["serial", "needless"],
    activities: "transaction,restore,outsider",
    edits: [
      ["services/rewriter/read/images.ts", "difference(earlier, later)", "difference(earlier, earlier)"],
    ],
  },
  "no-row-tier": {
    rule: "transactions on different rows both commit",
    violates: ["needless"],
    activities: "transaction,job",
    edits: [
      [`${ENGINE}/row-tier.ts`, 'settingOf(definition, SETTINGS.tier) !== "row"', "true"],
      [`${ENGINE}/validation.ts`, ", fallback: answer", ""],
    ],
  },
};

const SEQUENCING = {
  "no-request-id-check": {
    rule: "request ids are checked again after a lost race",
    violates: ["once"],
    activities: "statement,blindJob",
    edits: [[`${ENGINE}/sequencer.ts`, "if (settled) return { error: settled };", ""]],
  },
  "no-check-in-sequencer": {
    rule: "the sequencer screens the winners that arrived during validation",
    violates: ["serial", "counts"],
    activities: "transaction,job,blindJob",
    edits: [[`${RULES}/proposal.ts`, "!isHarmless || ", ""]],
  },
  "dependent-group": {
    rule: "transactions share a version only if each is independent of those ahead",
    violates: ["serial", "counts"],
    activities: "transaction,job",
    faults: "none",
    edits: [[`${RULES}/group.ts`, "this.#proposals.every(isHarmless)", "true"]],
  },
  "dependent-repairs": {
    rule: "transactions that are rebased together are checked against each other",
    violates: ["serial"],
    activities: "job",
    faults: "none",
    edits: [[`${ENGINE}/repairs.ts`, "judge(job, small, true)", "judge(job, small, false)"]],
  },
  "unguarded-batch": {
    rule: "a statement with a read version does not see the rows of those ahead in its batch",
    violates: ["serial", "counts"],
    activities: "transaction,statement",
    faults: "none",
    edits: [[`${OPERATIONS}/statements/batch.ts`, "unlessChanged: reads", "unlessChanged: []"]],
  },
  "lost-wake-up": {
    rule: "a transaction that loses a race goes on",
    violates: ["live"],
    activities: "statement,blindJob",
    edits: [[`${ENGINE}/sequencer.ts`, "this.#queue.unshift(...members);", ""]],
  },
  "cleanup-after-unknown": {
    rule: "nothing is deleted because of an unknown outcome",
    violates: ["readable"],
    activities: "statement",
    edits: [[`${ENGINE}/attempt.ts`, 'toLakegateError(error).reason === "OUTCOME_UNKNOWN"', "false"]],
  },
  "stale-reads": {
    rule: "a read confirms that its snapshot is the newest",
    violates: ["fresh"],
    activities: "statement,read",
    edits: [
      [
        "services/coordinator/tables/open-table.ts",
        "newest = await this.sequencer.newest()",
        "newest = this.head",
      ],
    ],
  },
};

const WRITERS_AND_VACUUM = {
  "no-fence": {
    rule: "an earlier holder of a writer's name is fenced",
    violates: ["fence"],
    activities: "writer",
    edits: [[`${OPERATIONS}/writers/rules.ts`, "BigInt(record.fence) === fence", "true"]],
  },
  "no-reservation": {
    rule: "a commit that would disturb a prepared epoch waits",
    violates: ["reserved"],
    activities: "writer,statement",
    faults: "none",
    edits: [
      [
        `${ENGINE}/reservations.ts`,
        'other.kind === "prepared" || other.rank',
        'other.kind !== "prepared" && other.rank',
      ],
    ],
  },
  "no-vacuum-pin": {
    rule: "vacuum keeps the files of prepared epochs",
    violates: ["readable", "needless"],
    activities: "writer,vacuum",
    edits: [[`${OPERATIONS}/vacuum/unused-files.ts`, "await preparedPaths(table)", "[]"]],
  },
  "no-vacuum-list": {
    rule: "a commit cannot bring in a file that vacuum has listed",
    violates: ["readable"],
    activities: "blindJob,vacuum",
    edits: [[`${ENGINE}/vacuum-lists.ts`, "refusalOf(this.#announced, paths)", "undefined"]],
  },
};

const DEFINITIONS = {
  "no-definition-check": {
    rule: "a transaction cannot cross a change of definition",
    violates: ["definition"],
    activities: "transaction,alter",
    edits: [[`${RULES}/definition.ts`, "base.metadataKey === later.metadataKey", "true"]],
  },
  "no-definition-check-in-sequencer": {
    rule: "the sequencer looks for a change of definition that arrived during validation",
    violates: ["definition", "serial"],
    activities: "statement,alter",
    edits: [[`${RULES}/proposal.ts`, "if (definitionObstacle(transaction, head)) return true;", ""]],
  },
  "unread-constraint": {
    rule: "a new constraint conflicts with the rows that arrive while it is checked",
    violates: ["definition"],
    activities: "blindJob,alter",
    faults: "none",
    edits: [[`${OPERATIONS}/alter/alter.ts`, /(?<=transactionOn\(base, \{\s+)reads,/, ""]],
  },
  "rows-without-column": {
    rule: "a new column comes in the version of the rows that bring it",
    violates: ["definition", "serial"],
    activities: "evolve",
    edits: [[`${OPERATIONS}/statements/statement.ts`, '[{ kind: "alter", alterations }]', "[]"]],
  },
  "every-property-conflicts": {
    rule: "a property that means nothing to a write conflicts with nothing",
    violates: ["harmless"],
    activities: "transaction,alter",
    edits: [["lib/delta/snapshot/rules.ts", "/^delta\\./i.test(key) && ", ""]],
  },
  "every-alteration-waits": {
    rule: "an alteration that cannot harm a prepared epoch does not wait for it",
    violates: ["harmless"],
    activities: "writer,alter",
    edits: [[`${OPERATIONS}/writers/protection.ts`, "!isCompatible(base, altered)", "true"]],
  },
  "no-alteration-waits": {
    rule: "an alteration that would harm a prepared epoch is refused",
    violates: ["harmless", "definition", "needless"],
    activities: "writer,alter",
    faults: "none",
    edits: [[`${OPERATIONS}/writers/protection.ts`, "!isCompatible(base, altered)", "false"]],
  },
  "epoch-drops-new-column": {
    rule: "an epoch keeps a new column's values in the rows that it carries over",
    violates: ["serial"],
    activities: "writer,evolve",
    faults: "none",
    edits: [[`${OPERATIONS}/writers/epoch-operation.ts`, "isCompatible(base, later) ? later : base", "base"]],
  },
};

const REST = {
  "rest-ignores-requirements": {
    rule: "a REST commit lands only on the state that it requires",
    violates: ["serial", "definition"],
    activities: "restWrite,restAlter",
    edits: [
      ["lib/iceberg/update/requirements.ts", /(?<=export function checkRequirements\([^{]+\{)/, "return;"],
    ],
  },
  "rest-ignores-reservations": {
    rule: "a REST commit that would disturb a prepared epoch waits",
    violates: ["reserved"],
    activities: "writer,restWrite",
    faults: "none",
    edits: [[`${RULES}/updates.ts`, "changes: update.changes", "changes: []"]],
  },
  "rest-rolls-back-epoch": {
    rule: "a REST client cannot roll back a committed epoch",
    // The checker cannot follow a log that goes back.
    violates: ["fence", "readable"],
    activities: "writer,restWrite",
    edits: [[REST_COMMIT, "await assertRollbackKeepsEpochs(table, kept)", ""]],
  },
  "rest-alters-under-epoch": {
    rule: "a REST commit that would harm a prepared epoch is refused",
    violates: ["harmless", "definition"],
    activities: "writer,restAlter",
    faults: "none",
    edits: [[REST_COMMIT, "!isCompatible(base, after)", "false"]],
  },
  "rest-swap-unseen": {
    rule: "a transaction that read before a REST client swapped two columns' names is refused",
    violates: ["definition", "serial"],
    activities: "transaction,restAlter",
    edits: [["lib/iceberg/log/past.ts", "committed !== current &&", "false &&"]],
  },
};

const REDIRECTS = {
  "frozen-table-written": {
    rule: "a table with a redirect takes no write",
    violates: ["redirect"],
    activities: "statement,redirect",
    edits: [
      ["lib/delta/snapshot/snapshot.ts", "if (this.redirect) throw redirectRefusal(this.redirect);", ""],
    ],
  },
  "illegal-move": {
    rule: "a redirect makes only its five legal moves",
    violates: ["redirect"],
    activities: "redirect",
    edits: [["lib/table/redirect.ts", 'ready: ["dropping"]', 'ready: ["dropping", "none"]']],
  },
  "frozen-under-epoch": {
    rule: "a table with a prepared epoch is not frozen",
    violates: ["redirect"],
    activities: "writer,redirect",
    faults: "none",
    edits: [[`${OPERATIONS}/redirect/set-redirect.ts`, 'state === "enabling" || state === "ready"', "false"]],
  },
};

const ACROSS = { violates: ["atomic"], activities: "across,across,versions" };
const TRANSACTIONS = `${OPERATIONS}/transactions`;

const ACROSS_TABLES = {
  "no-decision": {
    ...ACROSS,
    rule: "the decision is stored before any part is published",
    edits: [[`${TRANSACTIONS}/round.ts`, "await this.#decisions.commit(id, stored)", "true"]],
  },
  "commit-after-abort": {
    ...ACROSS,
    rule: "a transaction that another coordinator has aborted does not commit",
    edits: [[`${TRANSACTIONS}/decisions.ts`, 'return found.outcome === "commit"', "return true"]],
  },
  "no-lock": {
    ...ACROSS,
    rule: "nothing comes between a lock and its part",
    violates: ["atomic", "serial"],
    activities: "across,statement",
    edits: [
      [
        `${ENGINE}/sequencer.ts`,
        "return transaction.unlocks === undefined && !isRedo(transaction)",
        "return false",
      ],
    ],
  },
  "unfinished-part": {
    ...ACROSS,
    rule: "whoever finds a decided part publishes it first",
    edits: [[`${TRANSACTIONS}/versions.ts`, "table.snapshotFor({})", "table.log.latest()"]],
  },
  "halved-versions": {
    ...ACROSS,
    rule: "GetVersions leaves out a transaction that it finds by half",
    edits: [[`${TRANSACTIONS}/versions.ts`, "links.flat()", "[]"]],
  },
  "blind-step": {
    rule: "a step sees what those before it deleted",
    violates: ["serial", "counts"],
    activities: "steps",
    faults: "none",
    edits: [[`${TRANSACTIONS}/overlay.ts`, "[...file.deletes, gone]", "file.deletes"]],
  },
};

export const MUTATIONS = {
  ...ROW_CHECK,
  ...SEQUENCING,
  ...WRITERS_AND_VACUUM,
  ...DEFINITIONS,
  ...REST,
  ...REDIRECTS,
  ...ACROSS_TABLES,
};
