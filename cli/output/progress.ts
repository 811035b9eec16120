import { type Environment, systemEnvironment } from "../../lib/environment.ts";
import { printable } from "./terminal.ts";

/** Quick work shows nothing. */
const QUIET_MS = 1000;
const REDRAW_MS = 250;
const ERASE_LINE = "\r\x1b[K";

interface Screen {
  readonly isTTY?: boolean;
  readonly columns?: number;
  write(text: string): unknown;
}

/** One line on a terminal that says what long work is doing. A pipe or a file gets nothing. */
export class Progress {
  readonly #screen: Screen;
  readonly #environment: Environment;
  #text = "";
  #startedAt = 0;
  #isDrawn = false;
  #cancel: (() => void) | undefined;

  constructor(screen: Screen, environment: Environment = systemEnvironment) {
    this.#screen = screen;
    this.#environment = environment;
  }

  show(doing: string, bytes?: number, totalBytes?: number): void {
    if (!this.#screen.isTTY) return;
    const amounts = [bytes, totalBytes].flatMap((each) =>
      each === undefined ? [] : (each / 1e6).toFixed(1),
    );
    this.#text = amounts.length > 0 ? `${doing}: ${amounts.join(" of ")} MB` : doing;
    if (this.#cancel) return;
    this.#startedAt = this.#environment.now();
    this.#cancel = this.#environment.after(QUIET_MS, () => this.#draw());
  }

  /** Leaves the line empty for other output. */
  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
    if (this.#isDrawn) this.#screen.write(ERASE_LINE);
    this.#isDrawn = false;
  }

  #draw(): void {
    const seconds = Math.floor((this.#environment.now() - this.#startedAt) / 1000);
    // A line that wraps could not be erased.
    const line = printable(`${this.#text} (${seconds} s)`).slice(0, (this.#screen.columns || 80) - 1);
    this.#screen.write(`${ERASE_LINE}${line}`);
    this.#isDrawn = true;
    this.#cancel = this.#environment.after(REDRAW_MS, () => this.#draw());
  }
}
