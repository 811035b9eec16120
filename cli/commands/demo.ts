import type { Command } from "commander";
import { examples } from "../options.ts";
import { Run } from "../run.ts";
import { FORMATS, formatOption } from "./create.ts";

export function registerDemo(program: Command): void {
  program
    .command("demo")
    .description("race writers on a temporary table, judged first by partition and then by row")
    .addOption(formatOption())
    .option("--json", "print JSON, for scripts")
    .addHelpText("after", examples("demo", "demo --format iceberg"))
    .action((options: { format: keyof typeof FORMATS; json?: boolean }) =>
      Run.start(options, async (run) => {
        const { runDemo } = await import("../demo/story.ts");
        await runDemo(run, FORMATS[options.format], options.json === true);
      }),
    );
}
