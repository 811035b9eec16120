import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ReadSetSchema } from "../../lib/gen/lakegate/v1/commit_pb.ts";
import { Isolation } from "../../lib/gen/lakegate/v1/common_pb.ts";
import { MergeAction, MergeCase, type UploadResponse } from "../../lib/gen/lakegate/v1/statement_pb.ts";
import { CALL_OPTIONS, type CallOptions } from "./calls.ts";
import type { Connection } from "./connection.ts";
import { checkOptions, type ShapeOf } from "./options.ts";
import { type Payload, type RowsInput, uploadParts } from "./payload.ts";
import type { Identity, RequestOptions } from "./resend.ts";

const CASES = {
  matched: MergeCase.MATCHED,
  "not matched": MergeCase.NOT_MATCHED,
  "not matched by source": MergeCase.NOT_MATCHED_BY_SOURCE,
};
const ACTIONS = { update: MergeAction.UPDATE, delete: MergeAction.DELETE, insert: MergeAction.INSERT };

/** SQL names columns as `source.name` and `target.name`. */
export interface Clause {
  readonly when: keyof typeof CASES;
  readonly condition?: string;
  readonly action: keyof typeof ACTIONS;
  /** Column to SQL. Default: every table column that the source has. */
  readonly set?: Record<string, string>;
}

export interface AppendOptions {
  /** First add the columns that the rows have and the table lacks. */
  readonly evolveSchema?: boolean;
}

export interface OverwriteOptions {
  /** Replace only the matching rows. Every new row must match too. */
  readonly where?: string;
  /** Replace only the partitions that the new rows fall in. */
  readonly dynamicPartitions?: boolean;
}

export interface MergeOptions extends AppendOptions {
  /** Key columns. Give these, or `onCondition`, or both. */
  readonly on?: readonly string[];
  /** In the columns of `on`, NULL matches NULL. */
  readonly nullSafeKeys?: boolean;
  /** SQL over `source.` and `target.` that two rows must meet to match. */
  readonly onCondition?: string;
  /** For each row, the first that applies decides. Default: an upsert. */
  readonly clauses?: readonly Clause[];
}

export interface DeleteOptions {
  /** SQL. Write `true` for every row. */
  readonly where: string;
}

export interface UpdateOptions extends DeleteOptions {
  /** Column to SQL over the old row. */
  readonly set: Record<string, string>;
}

export type Statement =
  | ({ readonly kind: "append"; readonly rows: RowsInput } & AppendOptions)
  | ({ readonly kind: "overwrite"; readonly rows: RowsInput } & OverwriteOptions)
  | ({ readonly kind: "merge"; readonly rows: RowsInput } & MergeOptions)
  | ({ readonly kind: "delete" } & DeleteOptions)
  | ({ readonly kind: "update" } & UpdateOptions);

export type ReadSetInit = Exclude<MessageInitShape<typeof ReadSetSchema>, { $typeName: string }>;

export interface WriteOptions extends RequestOptions, CallOptions {
  /** The write is a transaction that read this version, and can conflict. */
  readonly readVersion?: bigint | undefined;
  /** What was read at that version, beyond the rows that the write itself looks at. */
  readonly readSet?: ReadSetInit | undefined;
  readonly isolation?: Isolation | undefined;
}

export const WRITE_OPTIONS: ShapeOf<WriteOptions> = {
  ...CALL_OPTIONS,
  requestId: "a string",
  firstSentAt: "a Date",
  readVersion: "anything",
  readSet: { predicates: "an array of strings", keySets: "an array", wholeTable: "true or false" },
  isolation: Object.values(Isolation).filter((each) => typeof each === "number"),
};

export const STATEMENT_OPTIONS = {
  append: { evolveSchema: "true or false" } satisfies ShapeOf<AppendOptions>,
  overwrite: { where: "a string", dynamicPartitions: "true or false" } satisfies ShapeOf<OverwriteOptions>,
  merge: {
    on: "an array of strings",
    nullSafeKeys: "true or false",
    onCondition: "a string",
    clauses: "an array",
    evolveSchema: "true or false",
  } satisfies ShapeOf<MergeOptions>,
  delete: { where: "a string" } satisfies ShapeOf<DeleteOptions>,
  update: { where: "a string", set: "a plain object" } satisfies ShapeOf<UpdateOptions>,
} as const;

const CLAUSE: ShapeOf<Clause> = {
  when: Object.keys(CASES),
  condition: "a string",
  action: Object.keys(ACTIONS),
  set: "a plain object",
};

export type StatementResult = Omit<UploadResponse, "$typeName">;

/** The fields that all writing requests have. */
export type SharedFields = Identity &
  Pick<WriteOptions, "readVersion" | "readSet" | "isolation"> & {
    readonly table: string;
    readonly tableId: string;
    readonly writer: string | undefined;
  };

/** The statement's own fields as its request has them, without its rows. */
export function ownFields(statement: Statement) {
  const hasRows = statement.kind !== "delete" && statement.kind !== "update";
  checkOptions(
    statement,
    {
      kind: Object.keys(STATEMENT_OPTIONS),
      ...STATEMENT_OPTIONS[statement.kind],
      ...(hasRows && { rows: "anything" }),
    },
    "A statement",
  );
  switch (statement.kind) {
    case "append":
      return { evolveSchema: statement.evolveSchema };
    case "overwrite":
      return { where: statement.where, dynamicPartitions: statement.dynamicPartitions };
    case "merge":
      return {
        on: statement.on?.slice(),
        nullSafeKeys: statement.nullSafeKeys,
        onCondition: statement.onCondition,
        clauses: statement.clauses?.map(toClause),
        evolveSchema: statement.evolveSchema,
      };
    case "delete":
      return { where: statement.where };
    case "update":
      return { where: statement.where, set: statement.set };
  }
}

function toClause(clause: Clause) {
  checkOptions(clause, CLAUSE, "A clause");
  return { ...clause, when: CASES[clause.when], action: ACTIONS[clause.action] };
}

/** One try of a statement with rows: a single message if they are few, else an upload. */
export function sendRows(
  { statements }: Pick<Connection, "statements">,
  kind: "append" | "overwrite" | "merge",
  fields: SharedFields,
  payload: Payload,
  limits: CallOptions,
): Promise<StatementResult> {
  const request = { ...fields, rows: payload.rows };
  if (!payload.chunks) return statements[kind](request, limits);
  return statements.upload(uploadParts({ case: kind, value: request }, payload), limits);
}

export interface ReadOptions extends CallOptions {
  /** SQL. Default: every row. */
  readonly where?: string | undefined;
  readonly columns?: string[] | undefined;
  /** Default: the newest. */
  readonly version?: bigint | undefined;
  /** Reads the version of this time. */
  readonly at?: Date | undefined;
}
