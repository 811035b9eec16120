/** What a process has opened, to be closed in reverse order. */
export class Teardown {
  readonly #steps: (() => unknown)[] = [];
  #running: Promise<void> | undefined;

  /** Runs `start`, and closes whatever it had opened if it fails. */
  static async around<Result>(start: (teardown: Teardown) => Promise<Result>): Promise<Result> {
    const teardown = new Teardown();
    try {
      return await start(teardown);
    } catch (error) {
      await teardown.run().catch(() => {});
      throw error;
    }
  }

  add<Part extends { close(): unknown }>(part: Part): Part {
    this.#steps.push(() => part.close());
    return part;
  }

  /** Every step runs, and runs once. The first failure is thrown at the end. */
  run(): Promise<void> {
    this.#running ??= this.#closeAll();
    return this.#running;
  }

  async #closeAll(): Promise<void> {
    const failures: unknown[] = [];
    for (const step of this.#steps.toReversed()) {
      try {
        await step();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }
}
