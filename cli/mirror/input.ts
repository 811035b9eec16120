import { createReadStream } from "node:fs";
import { type FileHandle, open, stat } from "node:fs/promises";
import { addAbortSignal } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { getBOMEncoding } from "@exodus/bytes/encoding.js";
import { messageOf } from "../../lib/errors.ts";
import { badFile } from "../input/file.ts";
import { type InputEvent, type Place, Splitter, START } from "./splitter.ts";

const CHUNK_BYTES = 256 * 1024;
const POLL_MS = 100;
/** So much is read again each time, to notice a file that was emptied and has grown again. */
const OVERLAP_BYTES = 1024;
const MARK_BYTES = 3;

/** A file or a pipe of events. */
export class EventInput {
  readonly name: string;
  /** Another file has taken the name, or this one has been emptied. */
  wasReplaced = false;
  readonly #path: string;
  /** Absent for a pipe. */
  readonly #file: FileHandle | undefined;
  readonly #signal: AbortSignal;
  #encoding: string | undefined;

  private constructor(path: string, file: FileHandle | undefined, signal: AbortSignal) {
    this.name = path === "-" ? "standard input" : path;
    this.#path = path;
    this.#file = file;
    this.#signal = signal;
  }

  /** `-` is standard input. */
  static async open(path: string, signal: AbortSignal): Promise<EventInput> {
    const unreadable = (error: NodeJS.ErrnoException): never => {
      throw badFile(path, error.code === "ENOENT" ? "does not exist" : `cannot be read: ${messageOf(error)}`);
    };
    const found = path === "-" ? undefined : await stat(path).catch(unreadable);
    if (found?.isDirectory()) throw badFile(path, "is a folder; give one file");
    return new EventInput(path, found?.isFile() ? await open(path).catch(unreadable) : undefined, signal);
  }

  get isFile(): boolean {
    return this.#file !== undefined;
  }

  async sizeBytes(): Promise<number | undefined> {
    return (await this.#file?.stat())?.size;
  }

  async close(): Promise<void> {
    await this.#file?.close();
  }

  /** A file's event at this place, if a whole one is there. Its start must have been read before. */
  async eventAt(place: Place): Promise<InputEvent | undefined> {
    try {
      for await (const event of this.events(place, false)) return event;
    } catch (error) {
      if (this.#signal.aborted) throw error;
    }
    return undefined;
  }

  /** A pipe is read once, from its start. With `follows`, a file ends only when it is replaced. */
  async *events(from: Place, follows: boolean): AsyncGenerator<InputEvent> {
    const chunks = this.#file ? this.#chunks(this.#file, from.offset, follows) : this.#piped();
    let reading: { decoder: InstanceType<typeof TextDecoder>; splitter: Splitter } | undefined;
    let held: Buffer = Buffer.alloc(0);
    for await (const chunk of chunks) {
      held = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
      if (!reading) {
        if (held.length < MARK_BYTES && from === START) continue;
        this.#encoding = from === START ? (getBOMEncoding(held) ?? "utf-8") : (this.#encoding ?? "utf-8");
        const decoder = new TextDecoder(this.#encoding, { fatal: true, ignoreBOM: true });
        reading = { decoder, splitter: new Splitter(this.name, from, this.#encoding) };
      }
      let text: string;
      try {
        text = reading.decoder.decode(held, { stream: true });
      } catch {
        throw badFile(this.name, `is not ${this.#encoding} text, in or after line ${reading.splitter.line}`);
      }
      held = Buffer.alloc(0);
      yield* reading.splitter.push(text);
    }
    const splitter = reading?.splitter ?? new Splitter(this.name, from, "utf-8");
    yield* splitter.push(held.toString());
    if (!this.wasReplaced) splitter.end();
  }

  #piped(): AsyncIterable<Buffer> {
    return addAbortSignal(this.#signal, this.#path === "-" ? process.stdin : createReadStream(this.#path));
  }

  async *#chunks(file: FileHandle, start: number, follows: boolean): AsyncGenerator<Buffer> {
    let [offset, seen, isRenamed] = [start, Buffer.alloc(0), false];
    for (;;) {
      this.#signal.throwIfAborted();
      const { buffer, bytesRead } = await file.read(
        Buffer.allocUnsafe(CHUNK_BYTES),
        0,
        CHUNK_BYTES,
        offset - seen.length,
      );
      const read = buffer.subarray(0, bytesRead);
      const isRewritten = !read.subarray(0, seen.length).equals(seen);
      // What was appended just before the rename has been read by now.
      this.wasReplaced = isRewritten || (isRenamed && bytesRead === seen.length);
      if (this.wasReplaced) return;
      if (bytesRead > seen.length) {
        const fresh = read.subarray(seen.length);
        [offset, seen] = [offset + fresh.length, read.subarray(-OVERLAP_BYTES)];
        yield fresh;
      } else if (!follows) return;
      else {
        await delay(POLL_MS, undefined, { signal: this.#signal });
        const named = await stat(this.#path).catch(() => undefined);
        isRenamed = named !== undefined && named.size > 0 && named.ino !== (await file.stat()).ino;
      }
    }
  }
}
