import { X509Certificate } from "node:crypto";
import type { PeerCertificate } from "node:tls";
import type { Tls } from "../../../../lib/config/tls.ts";

/** The common name, or else the first alternative name, as in `URI:spiffe://lake/etl`. */
export function nameOf(certificate: PeerCertificate | undefined): string | undefined {
  return [certificate?.subject?.CN].flat()[0] || certificate?.subjectaltname?.split(", ")[0];
}

/**
 * Tells whether a verified client certificate is another coordinator's: it has the same names as ours, or the
 * one given with `--tls-server-name`. Only such a peer is believed when it says whose certificate it saw.
 */
export function coordinatorTest({ cert, serverName }: Tls): (peer: PeerCertificate | undefined) => boolean {
  const own = new X509Certificate(cert).toLegacyObject();
  const namesOf = ({ subject, subjectaltname }: PeerCertificate): string =>
    JSON.stringify([subject, subjectaltname]);
  return (peer) => {
    if (!peer?.raw) return false;
    if (namesOf(peer) === namesOf(own)) return true;
    const exactly = { subject: "never", wildcards: false } as const;
    return (
      serverName !== undefined && new X509Certificate(peer.raw).checkHost(serverName, exactly) !== undefined
    );
  };
}
