import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { connect } from "../../dist/clients/typescript/index.js";

const MAIN = fileURLToPath(new URL("../../dist/cli/bin.cjs", import.meta.url));

/** A `lakegate serve` process on loopback. */
export class Coordinator {
  /** Whatever it logs as an error. */
  errors = [];
  #arguments;
  #child;
  #httpAddress;

  constructor(warehouse, scratch) {
    const ports = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0"];
    this.#arguments = [
      MAIN,
      "serve",
      `--warehouse=${warehouse}`,
      `--scratch=${scratch}`,
      "--log-level=error",
      ...ports,
    ];
  }

  async start() {
    const child = spawn(process.execPath, this.#arguments, { stdio: ["ignore", "pipe", "pipe"] });
    this.#child = child;
    child.stderr.on("data", (text) => this.errors.push(String(text).trim()));
    const banner = await new Promise((resolve, reject) => {
      child.stdout.once("data", resolve);
      child.once("exit", (code) => reject(new Error(`lakegate serve ended with ${code}: ${this.errors}`)));
    });
    const [, address, httpAddress] = /gRPC on (\S+) and HTTP on (\S+)/.exec(banner);
    this.client?.close();
    this.client = connect(address);
    this.#httpAddress = httpAddress;
  }

  async kill() {
    if (this.#child?.kill("SIGKILL")) await once(this.#child, "exit");
  }

  async memory() {
    const metrics = await (await fetch(`http://${this.#httpAddress}/metrics`)).text();
    const mebibytes = (name) => Number(new RegExp(`^${name} (.*)`, "m").exec(metrics)[1]) / 2 ** 20;
    return {
      resident: mebibytes("process_resident_memory_bytes"),
      heap: mebibytes("nodejs_heap_size_used_bytes"),
    };
  }
}
