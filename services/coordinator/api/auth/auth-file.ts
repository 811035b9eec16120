import { readFile } from "node:fs/promises";
import { z } from "zod";
import type { Environment } from "../../../../lib/environment.ts";
import { LakegateError, messageOf } from "../../../../lib/errors.ts";
import { sha256 } from "../../../../lib/sha256.ts";
import type { Logger } from "../../../../lib/telemetry/logger.ts";
import { type Caller, callerWith, type Grants } from "./caller.ts";

/** A change to the file takes effect within this time. */
export const AUTH_FILE_TRUST_MS = 2_000;
const MIN_TOKEN_CHARACTERS = 16;

const name = z.string().min(1);
const pattern = z.string().regex(/^(?=.*[.*])[\p{L}\p{N}_.*-]+$/u, "must be like shop.orders, shop.* or *");
const patterns = z.array(pattern).optional();
export const grantsShape = { read: patterns, write: patterns, admin: patterns };

const tokenSchema = z
  .strictObject({
    principal: name,
    token: z
      .string()
      .min(MIN_TOKEN_CHARACTERS)
      .regex(/^[!-~]*$/, "must be printable ASCII without spaces")
      .optional(),
    tokenSha256: z
      .string()
      .regex(/^[0-9a-f]{64}$/i, "must be 64 hexadecimal digits")
      .optional(),
    ...grantsShape,
  })
  .refine((each) => !each.token !== !each.tokenSha256, "needs either token or tokenSha256");

const fileSchema = z.strictObject({
  formatVersion: z.literal(1).optional(),
  tokens: z.array(tokenSchema).default([]),
  oidc: z
    .array(
      z
        .strictObject({ subject: name.optional(), group: name.optional(), ...grantsShape })
        .refine((each) => !each.subject !== !each.group, "needs either subject or group"),
    )
    .default([]),
  certificates: z.array(z.strictObject({ name, ...grantsShape })).default([]),
});

/** Who has which rights, as of one reading of the file. */
export class Policy {
  readonly #content: z.infer<typeof fileSchema>;
  /** By digest, so that the time of a look-up says nothing about a token. */
  readonly #tokens = new Map<string, Caller>();

  /** No error quotes the text, which holds secrets. */
  constructor(text: string) {
    let json: unknown;
    try {
      json = JSON.parse(text);
    } catch {
      throw new Error("it is not JSON");
    }
    const parsed = fileSchema.safeParse(json);
    if (!parsed.success) throw new Error(parsed.error.issues.map(describeIssue).join("; "));
    this.#content = parsed.data;
    for (const [index, { principal, token = "", tokenSha256, ...grants }] of parsed.data.tokens.entries()) {
      const digest = tokenSha256?.toLowerCase() ?? sha256(token);
      if (this.#tokens.has(digest)) throw new Error(`tokens.${index} repeats an earlier token`);
      this.#tokens.set(digest, callerWith(principal, [grants]));
    }
  }

  byToken(token: string): Caller | undefined {
    return this.#tokens.get(sha256(token));
  }

  forOidc(subject: string, groups: readonly string[]): Grants[] {
    return this.#content.oidc.filter((rule) =>
      rule.group === undefined ? rule.subject === subject : groups.includes(rule.group),
    );
  }

  forCertificate(certificateName: string): Grants[] {
    return this.#content.certificates.filter((rule) => rule.name === certificateName);
  }
}

function describeIssue({ path, code, message }: z.core.$ZodIssue): string {
  const fault = code === "unrecognized_keys" ? "has a field that the format lacks" : message;
  return `${path.join(".") || "the top level"}: ${fault}`;
}

/** Gives the file's current policy. A file that turns bad leaves the last good one in force. */
export async function openAuthFile(
  path: string,
  environment: Environment,
  logger: Logger,
): Promise<() => Promise<Policy>> {
  const read = async (): Promise<Policy> => new Policy(await readFile(path, "utf8"));
  let readMs = environment.now();
  let current = Promise.resolve(
    await read().catch((error: unknown) => {
      throw new LakegateError("BAD_REQUEST", `--auth-file ${path} cannot be used: ${messageOf(error)}`);
    }),
  );
  return () => {
    if (Math.abs(environment.now() - readMs) < AUTH_FILE_TRUST_MS) return current;
    readMs = environment.now();
    const last = current;
    current = read().catch((error: unknown) => {
      logger.error(`${path} cannot be used, so its last good content stays in force: ${messageOf(error)}`);
      return last;
    });
    return current;
  };
}
