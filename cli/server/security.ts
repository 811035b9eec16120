import { hostname } from "node:os";
import { formatAddress, type HostAndPort, isLoopback } from "../../lib/config/address.ts";
import { loadTls, type Tls, type TlsOptions } from "../../lib/config/tls.ts";
import { LakegateError } from "../../lib/errors.ts";
import {
  type Authenticator,
  type AuthOptions,
  createAuthenticator,
} from "../../services/coordinator/api/auth/authenticator.ts";
import type { BrowserPolicy } from "../../services/coordinator/api/browsers.ts";
import type { Telemetry } from "./foundation.ts";

export interface SecurityOptions extends TlsOptions, AuthOptions {
  readonly allowUnauthenticated?: boolean;
  readonly allowHost?: readonly string[];
}

/** Refuses to open a port to the network for anyone, unless that was asked for. */
export async function loadSecurity(
  options: SecurityOptions,
  addresses: readonly HostAndPort[],
  telemetry: Telemetry,
): Promise<{ tls: Tls | undefined; authenticator: Authenticator | undefined; browsers: BrowserPolicy }> {
  const tls = await loadTls(options);
  const authenticator = await createAuthenticator(options, tls, telemetry);
  const exposed = addresses.find(({ host }) => !isLoopback(host));
  if (exposed && !authenticator) {
    const risk = `anyone who reaches ${formatAddress(exposed)} can read and drop every table`;
    if (!options.allowUnauthenticated) {
      const remedy = "give --auth-file, --oidc-issuer or --tls-client-ca, or else --allow-unauthenticated";
      throw new LakegateError("BAD_REQUEST", `without authentication, ${risk}: ${remedy}`);
    }
    telemetry.logger.warn(risk);
  } else if (exposed && !tls) {
    telemetry.logger.warn("without --tls-cert, tokens cross the network in the clear");
  }
  const { allowHost = [], allowUnauthenticated } = options;
  const isOpen = allowUnauthenticated && allowHost.length === 0;
  const browsers: BrowserPolicy = {
    isAuthenticated: authenticator !== undefined,
    otherHosts: authenticator || tls ? "anyone" : isOpen ? "programs" : "nobody",
    hosts: [...allowHost, ...addresses.map(({ host }) => host), hostname()],
  };
  return { tls, authenticator, browsers };
}
