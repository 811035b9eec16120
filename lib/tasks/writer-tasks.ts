/** The tasks of two-phase writers. */
export type WriterTasks = {};
