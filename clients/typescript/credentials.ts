import { type ChannelCredentials, credentials, Metadata } from "@grpc/grpc-js";

/** PEM text, not paths. */
export interface TlsOptions {
  /** Who signs the server's certificate. Default: the public authorities. */
  readonly ca?: string | Uint8Array | undefined;
  /** The client's own certificate and key, for a server that asks for them. */
  readonly cert?: string | Uint8Array | undefined;
  readonly key?: string | Uint8Array | undefined;
}

/** A function is asked before each call, so that it can renew a token that expires. */
export type Token = string | (() => string);

export function channelCredentials(tls: TlsOptions | boolean | undefined): ChannelCredentials {
  if (!tls) return credentials.createInsecure();
  const { ca, cert, key } = tls === true ? {} : tls;
  if ((cert === undefined) !== (key === undefined)) {
    throw new TypeError("A client certificate needs both `cert` and `key`");
  }
  const bytes = (pem: string | Uint8Array | undefined) => (pem === undefined ? null : Buffer.from(pem));
  return credentials.createSsl(bytes(ca), bytes(key), bytes(cert));
}

/** The metadata of one call. */
export function authorization(token: Token | undefined): Metadata {
  const metadata = new Metadata();
  // A token that was read from a file ends in a line break.
  const text = (typeof token === "function" ? token() : token)?.trim();
  if (!text) return metadata;
  // gRPC's own complaint would quote the token.
  if (!/^[!-~]+$/.test(text)) throw new TypeError("A token is printable ASCII without spaces");
  metadata.set("authorization", `Bearer ${text}`);
  return metadata;
}
