import type { TaskInput, TaskKind, TaskOutput } from "../../lib/tasks/tasks.ts";
import type { Workspace } from "./workspace.ts";

export type Handlers<Kinds extends TaskKind = TaskKind> = {
  readonly [Kind in Kinds]: (workspace: Workspace, input: TaskInput<Kind>) => Promise<TaskOutput<Kind>>;
};
