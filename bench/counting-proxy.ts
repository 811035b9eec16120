import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** Passes connections on to a port on loopback, and counts their bytes. */
export class CountingProxy {
  sentBytes = 0;
  fetchedBytes = 0;
  readonly #sockets = new Set<Socket>();
  readonly #server;

  private constructor(port: number) {
    this.#server = createServer((near) => {
      const far = connect(port, "127.0.0.1");
      near.on("data", ({ length }) => {
        this.sentBytes += length;
      });
      far.on("data", ({ length }) => {
        this.fetchedBytes += length;
      });
      this.#join(near, far);
      this.#join(far, near);
    });
  }

  static async to(endpoint: string): Promise<CountingProxy> {
    const proxy = new CountingProxy(Number(new URL(endpoint).port));
    await once(proxy.#server.listen(0, "127.0.0.1"), "listening");
    return proxy;
  }

  get endpoint(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** The bytes that pass while `work` runs. */
  async during(work: () => Promise<unknown>): Promise<{ sentBytes: number; fetchedBytes: number }> {
    const { sentBytes, fetchedBytes } = this;
    await work();
    return { sentBytes: this.sentBytes - sentBytes, fetchedBytes: this.fetchedBytes - fetchedBytes };
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #join(from: Socket, to: Socket): void {
    this.#sockets.add(from);
    from.setNoDelay().pipe(to);
    from.on("error", () => to.destroy()).on("close", () => this.#sockets.delete(from));
  }
}
