import { BlockList, isIP } from "node:net";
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

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

/** Any name but `localhost` counts as beyond loopback, whatever it resolves to today. */
export function isLoopback(host: string): boolean {
  const family = isIP(host);
  return family === 0 ? host === "localhost" : LOOPBACK.check(host, family === 6 ? "ipv6" : "ipv4");
}

export function isWildcard(host: string): boolean {
  return /^[0.:]+$/.test(host);
}
