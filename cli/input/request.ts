import { text } from "node:stream/consumers";
import { messageOf } from "../../lib/errors.ts";
import type { Run } from "../run.ts";
import { badFile, localFile } from "./file.ts";
import type { InputOptions } from "./options.ts";

/** Reads a file that holds one request as JSON. */
export async function readRequest<Request>(
  run: Run,
  argument: string,
  options: InputOptions,
  kind: string,
  parse: (json: string) => Request,
): Promise<Request> {
  const file = await localFile(run, argument, options);
  const { readText } = await import("./decode.ts");
  const json = await text(readText(run, file));
  try {
    return parse(json);
  } catch (error) {
    throw badFile(file.name, `is not a ${kind}: ${messageOf(error)}`);
  }
}
