import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import pLimit from "p-limit";
import { decodeMessage, encodeMessage, type Fields, MESSAGE, type Message } from "./thrift.ts";

/** The metastore gives each a thread. */
const MAX_CONNECTIONS = 16;
const SILENCE_MS = 30_000;
/** A balancer may drop a connection that is idle for longer, without a word. */
const IDLE_MS = 20_000;
const MAX_REPLY_BYTES = 16 * 2 ** 20;

export interface Address {
  readonly host: string;
  readonly port: number;
  readonly usesTls: boolean;
}

/** Thrift calls to one server, each on a connection to itself. Those are used again. */
export class Connections {
  readonly #address: Address;
  readonly #greeting: Message;
  readonly #inTurn = pLimit(MAX_CONNECTIONS);
  readonly #idle = new Set<Socket>();

  /** `greeting` is the first call on each connection. */
  constructor(address: Address, greeting: Message) {
    this.#address = address;
    this.#greeting = greeting;
  }

  /** If it throws, the call may have been made. */
  call(name: string, fields: Fields): Promise<Message> {
    return this.#inTurn(async () => {
      const [known] = this.#idle;
      const socket = known ?? this.#connect();
      this.#idle.delete(socket);
      socket.ref().setTimeout(SILENCE_MS);
      try {
        if (!known) await exchange(socket, this.#greeting);
        const reply = await exchange(socket, { name, kind: MESSAGE.call, fields });
        this.#idle.add(socket.unref().setTimeout(IDLE_MS));
        return reply;
      } catch (error) {
        socket.destroy();
        // Whatever ended it has most likely ended the others too.
        this.close();
        throw error;
      }
    });
  }

  close(): void {
    for (const socket of this.#idle) socket.destroy();
    this.#idle.clear();
  }

  #connect(): Socket {
    const { host, port, usesTls } = this.#address;
    const socket = usesTls
      ? connectTls({ host, port, servername: isIP(host) ? undefined : host })
      : connect({ host, port });
    const forget = (): void => void this.#idle.delete(socket);
    return socket
      .setNoDelay()
      .on("timeout", () => {
        forget();
        socket.destroy(new Error(`no answer in ${SILENCE_MS} ms`));
      })
      .on("error", forget)
      .on("end", forget);
  }
}

function exchange(socket: Socket, request: Message): Promise<Message> {
  let received = Buffer.alloc(0);
  let listeners: [event: string, listener: (value: never) => void][] = [];
  return new Promise<Message>((resolve, reject) => {
    const onData = (chunk: Buffer): void => {
      received = Buffer.concat([received, chunk]);
      try {
        if (received.length > MAX_REPLY_BYTES)
          throw new Error(`its answer has over ${MAX_REPLY_BYTES} bytes`);
        const reply = decodeMessage(received);
        if (reply) resolve(reply);
      } catch (error) {
        reject(error);
      }
    };
    const onClose = (): void =>
      reject(new Error("it closed the connection, as one does that wants Kerberos, TLS or HTTP"));
    listeners = [
      ["data", onData],
      ["error", reject],
      ["close", onClose],
    ];
    for (const [event, listener] of listeners) socket.on(event, listener as () => void);
    socket.write(encodeMessage(request));
  }).finally(() => {
    for (const [event, listener] of listeners) socket.off(event, listener as () => void);
  });
}
