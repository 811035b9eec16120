import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createSecureContext } from "node:tls";
import { LakegateError, messageOf } from "../errors.ts";

/** Paths of PEM files. */
export interface TlsOptions {
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsClientCa?: string;
  readonly tlsCa?: string;
  readonly tlsServerName?: string;
}

export interface Tls {
  readonly cert: Buffer;
  readonly key: Buffer;
  /** If present, callers need a certificate that it signed. */
  readonly clientCa: Buffer | undefined;
  /** Who signs other coordinators' certificates. Default: the public authorities. */
  readonly peerCa: Buffer | undefined;
  /** The name in other coordinators' certificates. Default: the host that they advertise. */
  readonly serverName: string | undefined;
}

export async function loadTls(options: TlsOptions): Promise<Tls | undefined> {
  const { tlsCert, tlsKey, tlsClientCa, tlsCa, tlsServerName } = options;
  if (![tlsCert, tlsKey, tlsClientCa, tlsCa, tlsServerName].some(Boolean)) return undefined;
  if (!tlsCert || !tlsKey) throw new LakegateError("BAD_REQUEST", "TLS needs both --tls-cert and --tls-key");
  const cert = await readCertificates(tlsCert, "--tls-cert");
  const key = await blaming(`--tls-key ${tlsKey}`, async () => {
    const key = await readFile(tlsKey);
    createSecureContext({ cert, key });
    return key;
  });
  return {
    cert,
    key,
    clientCa: tlsClientCa ? await readCertificates(tlsClientCa, "--tls-client-ca") : undefined,
    peerCa: tlsCa ? await readCertificates(tlsCa, "--tls-ca") : undefined,
    serverName: tlsServerName || undefined,
  };
}

/** Node takes a file without certificates as a list of none, which would show only at the first handshake. */
export function readCertificates(path: string, flag: string): Promise<Buffer> {
  return blaming(`${flag} ${path}`, async () => {
    const pem = await readFile(path);
    new X509Certificate(pem);
    return pem;
  });
}

function blaming(what: string, load: () => Promise<Buffer>): Promise<Buffer> {
  return load().catch((error: unknown) => {
    throw new LakegateError("BAD_REQUEST", `${what} cannot be used: ${messageOf(error)}`);
  });
}
