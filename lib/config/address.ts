import { LakegateError } from "../errors.ts";

export interface HostAndPort {
  readonly host: string;
  /** 0 asks for any free one. */
  readonly port: number;
}

/** Reads `host:port`, or `[v6 address]:port`. */
export function parseAddress(text: string): HostAndPort {
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([^:\s]+)):(\d{1,5})$/.exec(text) ?? [];
  const host = bracketed ?? plain;
  if (host === undefined || Number(port) > 65_535) {
    throw new LakegateError(
      "BAD_REQUEST",
      `${JSON.stringify(text)} is not HOST:PORT, such as 127.0.0.1:50051`,
    );
  }
  return { host, port: Number(port) };
}

export function formatAddress({ host, port }: HostAndPort): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}
