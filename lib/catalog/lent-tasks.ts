import type { TableAddress } from "../table/format.ts";
import type { TaskRunner } from "../tasks/tasks.ts";
import type { Catalogs } from "./catalogs.ts";

// A task carries no key. It names its table's catalog, and each rewriter asks there itself.

/** For the tasks of one table. */
export function namingCatalog(tasks: TaskRunner, { location, options }: TableAddress): TaskRunner {
  if (options?.catalogTable === undefined) return tasks;
  const catalogAddress = { location, options };
  return { run: (kind, input, signal) => tasks.run(kind, { ...input, catalogAddress }, signal) };
}

export function askingCatalogs(tasks: TaskRunner, catalogs: Catalogs): TaskRunner {
  return {
    run(kind, input, signal) {
      const { catalogAddress } = input as { catalogAddress?: TableAddress };
      if (catalogAddress) catalogs.lendKeys(catalogAddress);
      return tasks.run(kind, input, signal);
    },
  };
}
