import { createReadStream } from "node:fs";
import { getBOMEncoding, TextDecoderStream } from "@exodus/bytes/encoding.js";
import type { Run } from "../run.ts";
import { badFile, type LocalFile, readHead } from "./file.ts";

/** The file's text in pieces, without a byte-order mark. No byte is ever replaced, and no encoding guessed. */
export async function* readText(run: Run, file: LocalFile): AsyncGenerator<string> {
  const encoding = getBOMEncoding(await readHead(file)) ?? file.options.encoding ?? "utf-8";
  const refusal = () =>
    badFile(
      file.name,
      `is not ${encoding} text; name its encoding with --encoding, such as windows-1252 or utf-16le`,
    );
  const source = createReadStream(file.path, { signal: run.signal });
  let isFirst = true;
  try {
    for await (const text of ReadableStream.from(source).pipeThrough(
      new TextDecoderStream(encoding, { fatal: true }),
    )) {
      // UTF-16 without a mark can be valid UTF-8, but then has a NUL in or right after its first line.
      if (isFirst && /^.*[\r\n]?\0/.test(text)) throw refusal();
      isFirst = false;
      run.progress.show(`Reading ${file.name}`, source.bytesRead);
      yield text;
    }
  } catch (error) {
    throw error instanceof TypeError ? refusal() : error;
  }
}
