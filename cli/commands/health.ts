import type { Command } from "commander";
import { type GetTableHealthResponse, GetTableHealthResponseSchema } from "../../clients/typescript/index.ts";
import { count, formatBytes } from "../../lib/words.ts";
import { type ClientOptions, clientCommand } from "../client.ts";
import { withEachTable } from "../each-table.ts";
import { examples } from "../options.ts";
import { listFacts } from "../output/columns.ts";

export function registerHealth(program: Command): void {
  clientCommand(
    program,
    "health [tables]",
    "show small files, deleted rows and waste, and the step that would help",
  )
    .option("--quick", "on large tables, leave out what takes a listing of their folders")
    .addHelpText("after", examples("health shop.orders", "health 'shop.*'", "health --quick"))
    .action((tables: string | undefined, options: ClientOptions & { quick?: boolean }) =>
      withEachTable(tables ?? "*", options, async (client, table) => {
        client.run.progress.show(`Examining ${table}`);
        const health = await client.insight.getTableHealth({ table, quick: options.quick }, client.limits);
        const lines = table === tables ? inFull(table, health) : [inOneLine(health)];
        await client.show(GetTableHealthResponseSchema, health, lines);
      }),
    );
}

function inFull(table: string, health: GetTableHealthResponse): string[] {
  const inFiles = (bytes: bigint | undefined, files = 0n) =>
    bytes === undefined ? undefined : `${formatBytes(bytes)} in ${count(files, "file")}`;
  const facts = listFacts({
    version: health.version,
    data: inFiles(health.bytes, health.files),
    "small files": `${health.smallFiles} (the target size is ${formatBytes(health.targetFileSizeBytes)})`,
    rows: health.rows,
    "deleted rows": health.deletedRows,
    "delete files": health.deleteFiles,
    metadata: inFiles(health.metadataBytes, health.metadataFiles),
    reclaimable: inFiles(health.reclaimableBytes, health.reclaimableFiles),
    "kept for history": health.retainedBytes === undefined ? undefined : formatBytes(health.retainedBytes),
    upkeep: health.hasUpkeep ? "on" : "off",
  });
  const steps = health.advice.map(
    ({ step, effect, isPressing }) =>
      `${isPressing ? "Run" : "You could run"} \`lakegate ${step} ${table}\`. ${effect}`,
  );
  return [
    ...facts,
    "",
    ...(steps.length > 0 || health.isDamaged ? steps : ["No step would help."]),
    ...health.notes,
  ];
}

function inOneLine(health: GetTableHealthResponse): string {
  const { files, smallFiles, deletedRows, metadataBytes, reclaimableBytes, advice } = health;
  const figures = [
    `${count(files, "file")} (${smallFiles} small)`,
    deletedRows === undefined ? [] : count(deletedRows, "deleted row"),
    metadataBytes === undefined ? [] : `${formatBytes(metadataBytes)} of metadata`,
    reclaimableBytes === undefined ? [] : `${formatBytes(reclaimableBytes)} reclaimable`,
  ];
  const steps = advice.map(({ step, isPressing }) => `${isPressing ? "needs" : "could use"} ${step}`);
  if (health.isDamaged) steps.unshift("is damaged");
  return `${figures.flat().join(", ")}; ${steps.join(", ") || "no step would help"}`;
}
