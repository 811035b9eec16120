import { createReadStream } from "node:fs";
import type { Run } from "../run.ts";
import { badFile, type LocalFile, readHead } from "./file.ts";

/** What Western text never has: three accents in a row, a sign inside a word, or a character in UTF-8. */
const NOT_WESTERN =
  /[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]|[a-z][\xa3\xa5\xaf\xb3\xb9\xbf][a-z]|[\xc2\xc3][\x80-\xbf]/i;

/** Gives the text from the top each time, without a byte-order mark. No byte is ever replaced. */
export type ReadText = () => AsyncGenerator<string>;

export async function openText(run: Run, file: LocalFile, given?: string): Promise<ReadText> {
  const encoding = given ?? (await findEncoding(run, file));
  return async function* () {
    const decoder = new TextDecoder(encoding, { fatal: true });
    const decode = (bytes?: Buffer): string => {
      try {
        return decoder.decode(bytes, { stream: bytes !== undefined });
      } catch {
        throw badFile(file.name, `is not ${encoding} text; name its encoding with --encoding`);
      }
    };
    const source = createReadStream(file.path, { signal: run.signal });
    for await (const bytes of source) {
      run.progress.show(`Reading ${file.name}`, source.bytesRead);
      yield decode(bytes);
    }
    yield decode();
  };
}

async function findEncoding(run: Run, file: LocalFile): Promise<string> {
  const head = await readHead(file);
  if (head.startsWith("\xff\xfe") || head[1] === "\0") return "utf-16le";
  if (head.startsWith("\xfe\xff") || head[0] === "\0") return "utf-16be";
  if (head.startsWith("\xef\xbb\xbf") || (await isUtf8(run, file))) return "utf-8";
  for await (const text of createReadStream(file.path, { encoding: "latin1", signal: run.signal })) {
    if (NOT_WESTERN.test(text)) {
      throw badFile(file.name, "is not UTF-8 text; name its encoding, as in --encoding windows-1251");
    }
  }
  run.note(`${file.name} is not UTF-8, and is read as Windows-1252; --encoding names another`);
  return "windows-1252";
}

async function isUtf8(run: Run, file: LocalFile): Promise<boolean> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  try {
    for await (const bytes of createReadStream(file.path, { signal: run.signal }))
      decoder.decode(bytes, { stream: true });
    decoder.decode();
    return true;
  } catch (error) {
    if (error instanceof TypeError) return false;
    throw error;
  }
}
