import { formatAddress, isWildcard, parseAddress } from "../../lib/config/address.ts";

export const DEFAULT_HTTP = "127.0.0.1:8181";

/** For a browser on the server's own machine. */
export function consoleUrl(httpAddress: string, { tlsCert }: { tlsCert?: string | undefined } = {}): string {
  const { host, port } = parseAddress(httpAddress);
  return `${tlsCert ? "https" : "http"}://${formatAddress({ host: isWildcard(host) ? "localhost" : host, port })}/`;
}
