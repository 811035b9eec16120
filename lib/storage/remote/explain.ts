import { messageOf } from "../../errors.ts";
import { codeOf } from "../failure.ts";
import type { Refusal } from "./store.ts";

const MAX_CHARACTERS = 1000;
/** A shorter value is no real secret, and hiding it would garble the words around it. */
const MIN_SECRET_CHARACTERS = 8;
/** A refused HEAD has no words of its own. */
const MEANINGS: Readonly<Record<number, string>> = {
  401: "the credential is missing, wrong or expired",
  403: "a right is missing, or the credential is wrong or expired",
};

/** A client's error in words that are safe to show. It has no cause: clients hang whole requests on their errors. */
export class StoreFailure extends Error {
  readonly statusCode: number | undefined;

  constructor(service: string, refusal: Refusal | undefined, error: unknown, secrets: readonly string[]) {
    // A host with several addresses fails with an AggregateError, which has a code and no message.
    const { status, words } = refusal ?? { words: messageOf(error) || (codeOf(error) ?? "") };
    const meaning = status && MEANINGS[status];
    const safe = withoutSecrets(words, secrets).replace(/\s+/g, " ").trim().slice(0, MAX_CHARACTERS);
    super(`${service}: ${status ? `HTTP ${status} ` : ""}${safe}${meaning ? ` (${meaning})` : ""}`);
    this.statusCode = status;
  }
}

/** Services and proxies repeat the request in their errors, and a parser the text that it could not read. */
export function withoutSecrets(text: string, secrets: readonly string[]): string {
  return secrets
    .filter((secret) => secret.length >= MIN_SECRET_CHARACTERS)
    .flatMap((secret) => [secret, encodeURIComponent(secret)])
    .reduce((safe, secret) => safe.replaceAll(secret, "***"), text)
    .replace(/\b(sig|delegation|upload_id|X-Amz-(?:Signature|Security-Token))=[^\s&"'<]*/gi, "$1=***")
    .replace(/\b(Bearer|Basic) [\w.~+/=-]{16,}/g, "$1 ***")
    .replace(/:\/\/[^\s/:]*:[^\s/]*@/g, "://***@")
    .replace(/Unexpected token .* is not valid JSON/s, "it is not valid JSON");
}
