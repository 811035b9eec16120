import type { Command } from "commander";
import { examples } from "../options.ts";
import { Run } from "../run.ts";
import { FORMATS, formatOption } from "./create.ts";

export function registerDemo(program: Command): void {
  program
    .command("demo")
    .description("race writers, judged by partition and then by row, and leave a warehouse for the console")
    .addOption(formatOption())
    .option("--serve", "then serve its console, until Ctrl-C, and remove the warehouse")
    .option("--json", "print JSON, for scripts")
    .addHelpText("after", examples("demo", "demo --serve", "demo --format iceberg"))
    .action((options: { format: keyof typeof FORMATS; json?: boolean; serve?: boolean }) =>
      Run.start(options, async (run) => {
        const { runDemo } = await import("../demo/story.ts");
        await runDemo(run, FORMATS[options.format], options);
      }),
    );
}
