import { Command } from "commander";
import { registerCommit } from "./commands/commit.ts";
import { registerCreate } from "./commands/create.ts";
import { registerDemo } from "./commands/demo.ts";
import { registerHealth } from "./commands/health.ts";
import { registerHistory } from "./commands/history.ts";
import { registerInsight } from "./commands/insight.ts";
import { registerMaintenance } from "./commands/maintenance.ts";
import { registerMirror } from "./commands/mirror.ts";
import { registerNamespaces } from "./commands/namespaces.ts";
import { registerRedirect } from "./commands/redirect.ts";
import { registerReads } from "./commands/scan.ts";
import { registerServe } from "./commands/serve.ts";
import { registerStatements } from "./commands/statements.ts";
import { registerTables } from "./commands/tables.ts";
import { registerTransactions } from "./commands/transact.ts";
import { registerWriters } from "./commands/writers.ts";
import { reportFailure } from "./failure.ts";
import { examples } from "./options.ts";
import { packageVersion } from "./version.ts";

const program = new Command("lakegate")
  .description("A commit coordinator for Delta Lake and Apache Iceberg tables")
  .version(packageVersion())
  .enablePositionalOptions()
  .showHelpAfterError("Add --help for usage and examples.")
  .exitOverride()
  .addHelpText(
    "after",
    examples(
      "demo",
      "serve --warehouse ./warehouse",
      "create shop.orders --from orders.csv",
      `update shop.orders --set "status='paid'" --where "id = 5"`,
      "scan shop.orders",
    ),
  );

program.commandsGroup("Running:");
registerServe(program);
registerDemo(program);
program.commandsGroup("Tables:");
registerCreate(program);
registerTables(program);
registerNamespaces(program);
program.commandsGroup("Reading:");
registerReads(program);
registerHistory(program);
registerInsight(program);
program.commandsGroup("Writing:");
registerStatements(program);
registerCommit(program);
registerTransactions(program);
registerMirror(program);
registerWriters(program);
program.commandsGroup("Upkeep:");
registerHealth(program);
registerMaintenance(program);
registerRedirect(program);

// The reader of our output may have seen enough, as `head` does. Help and logs are written with nobody waiting.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") process.exitCode ||= 1;
  });
}

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
