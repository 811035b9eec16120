/** The tasks that keep a table healthy and read its changes. */
export type LifecycleTasks = {};
