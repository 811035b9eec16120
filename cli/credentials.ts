import { readFile } from "node:fs/promises";
import { Option } from "commander";
import type { ConnectOptions } from "../clients/typescript/index.ts";
import { messageOf } from "../lib/errors.ts";
import { UsageError } from "./failure.ts";
import { badFile } from "./input/file.ts";

export interface CredentialOptions {
  readonly token?: string;
  readonly tls?: boolean;
  readonly tlsCa?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

/** The variables say `CLIENT`, because `LAKEGATE_TLS_*` are the server's own certificate and key. */
export function credentialFlags(): Option[] {
  return [
    new Option("--token <token>", "a bearer token").env("LAKEGATE_TOKEN"),
    new Option("--tls", "use TLS, and trust the public authorities (env: LAKEGATE_CLIENT_TLS=true)"),
    new Option("--tls-ca <file>", "use TLS, and trust this authority").env("LAKEGATE_CLIENT_TLS_CA"),
    new Option("--tls-cert <file>", "use TLS, and show this certificate").env("LAKEGATE_CLIENT_TLS_CERT"),
    new Option("--tls-key <file>", "the key of --tls-cert").env("LAKEGATE_CLIENT_TLS_KEY"),
  ];
}

export async function loadCredentials(options: CredentialOptions): Promise<ConnectOptions> {
  const { token, tlsCa, tlsCert, tlsKey } = options;
  if (!tlsCert !== !tlsKey) throw new UsageError("give --tls-cert and --tls-key together");
  const [ca, cert, key] = await Promise.all([tlsCa, tlsCert, tlsKey].map(readPem));
  return { token, tls: ca || cert ? { ca, cert, key } : (options.tls ?? isTlsAskedByVariable()) };
}

/** Commander would read a switch's variable as true even when it says `false`. */
function isTlsAskedByVariable(): boolean {
  const text = process.env.LAKEGATE_CLIENT_TLS ?? "";
  if (/^(true|1|false|0|)$/i.test(text)) return /^(true|1)$/i.test(text);
  throw new UsageError("LAKEGATE_CLIENT_TLS must be true or false");
}

async function readPem(path: string | undefined): Promise<string | undefined> {
  if (!path) return undefined;
  const text = await readFile(path, "utf8").catch((error) => {
    throw badFile(path, `cannot be read: ${messageOf(error)}`);
  });
  if (!text.includes("-----BEGIN ")) throw badFile(path, "is not a PEM file");
  return text;
}
