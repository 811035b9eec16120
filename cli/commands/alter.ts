import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Command, Option } from "commander";
import { type AlterationSchema, AlterTableResponseSchema } from "../../clients/typescript/index.ts";
import { present } from "../../lib/errors.ts";
import { clientCommand, getTable, withClient } from "../client.ts";
import { UsageError } from "../failure.ts";
import { collectPair, examples, parseSeconds, parseVersion } from "../options.ts";
import { type WriteOptions, write } from "../write.ts";

type Kind = NonNullable<MessageInitShape<typeof AlterationSchema>["kind"]>;

/** Reads an option's `NAME=VALUE`. */
function pair(toKind: (name: string, value: string) => Kind): (text: string) => Kind {
  return (text) => toKind(...present(Object.entries(collectPair(text))[0], "a name and a value"));
}

const FLAGS: readonly (readonly [flags: string, description: string, parse: (text: string) => Kind])[] = [
  [
    "--add-column <definition>",
    "add a column: `note string`",
    (definition) => ({ case: "addColumn", value: { definition } }),
  ],
  [
    "--add-member <struct=definition>",
    "add a member to a struct",
    pair((parent, definition) => ({ case: "addColumn", value: { parent, definition } })),
  ],
  [
    "--rename-column <column=name>",
    "rename a column or a member",
    pair((column, newName) => ({ case: "renameColumn", value: { column, newName: newName.trim() } })),
  ],
  [
    "--drop-column <column>",
    "drop a column or a member",
    (column) => ({ case: "dropColumn", value: { column } }),
  ],
  [
    "--widen-column <column=type>",
    "give a column a wider type",
    pair((column, type) => ({ case: "widenColumn", value: { column, type } })),
  ],
  ["--comment <text>", "describe the table", (comment) => ({ case: "setComment", value: { comment } })],
  [
    "--comment-column <column=text>",
    "describe a column",
    pair((column, comment) => ({ case: "setComment", value: { column, comment } })),
  ],
  [
    "--set-property <key=value>",
    "set a table property",
    pair((key, value) => ({ case: "setProperty", value: { key, value } })),
  ],
  ["--unset-property <key>", "remove a table property", (key) => ({ case: "unsetProperty", value: { key } })],
  [
    "--add-constraint <name=sql>",
    "add a CHECK constraint, if every row meets it",
    pair((name, condition) => ({ case: "addConstraint", value: { name, condition } })),
  ],
  [
    "--drop-constraint <name>",
    "drop a CHECK constraint",
    (name) => ({ case: "dropConstraint", value: { name } }),
  ],
];

/** The options of a write that reads no rows, and so has no isolation level. */
export function withRequestOptions(command: Command): Command {
  const shared = [
    new Option("--request-id <id>", "makes the command safe to run again (default: a new id)"),
    new Option("--writer <name>", "shown in history and to those who conflict with this write"),
    new Option("--resend-for <seconds>", "how long to resend while the server is unavailable").argParser(
      parseSeconds,
    ),
  ];
  for (const option of shared) command.addOption(option.helpGroup("Transaction options:"));
  return command;
}

export function registerAlter(program: Command): void {
  // One list for all flags, since their order on the command line is the order in which they apply.
  const alterations: { kind: Kind }[] = [];
  const command = withRequestOptions(
    clientCommand(program, "alter <table>", "change a table's columns, properties or constraints"),
  );
  for (const [flags, description, parse] of FLAGS) {
    command.option(flags, description, (text) => alterations.push({ kind: parse(text) }));
  }
  command
    .addOption(
      new Option("--read-version <n>", "fail if the definition has changed since this version")
        .argParser(parseVersion)
        .helpGroup("Transaction options:"),
    )
    .addHelpText(
      "after",
      examples(
        `alter shop.orders --add-column "note string" --widen-column quantity=bigint`,
        `alter shop.orders --add-constraint "positive=total >= 0"`,
        "alter shop.orders --set-property lakegate.optimize.auto=true",
      ),
    )
    .action((name: string, options: WriteOptions) =>
      withClient(options, async (client) => {
        if (alterations.length === 0)
          throw new UsageError("say what to alter, such as --add-column or --set-property");
        const reply = await write(client, await getTable(client, name), options, (shared) =>
          client.tables.alterTable({ ...shared, alterations }, client.limits),
        );
        const { version, schema } = present(reply.table, "a table");
        await client.show(AlterTableResponseSchema, reply, [
          `Altered ${name}. At version ${version} its columns are: ${schema}`,
        ]);
      }),
    );
}
