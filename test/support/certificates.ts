import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

/** Paths of PEM files, and what is in them. */
export interface Certificate {
  readonly certFile: string;
  readonly keyFile: string;
  readonly cert: Buffer;
  readonly key: Buffer;
}

async function make(folder: string, name: string, more: readonly string[]): Promise<Certificate> {
  const [certFile, keyFile] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
  await promisify(execFile)("openssl", [
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2".split(" "),
    ...["-subj", `/CN=${name}`, "-out", certFile, "-keyout", keyFile, ...more],
  ]);
  return { certFile, keyFile, cert: await readFile(certFile), key: await readFile(keyFile) };
}

/** A certificate authority made by OpenSSL, with its files in `folder`. */
export async function certificateAuthority(folder: string, name = "authority") {
  const own = await make(folder, name, []);
  return {
    ...own,
    /** `alternativeNames` is as `DNS:localhost,IP:127.0.0.1`. */
    issue: (commonName: string, alternativeNames?: string) =>
      make(folder, commonName, [
        ...["-CA", own.certFile, "-CAkey", own.keyFile, "-addext", "basicConstraints=CA:FALSE"],
        ...(alternativeNames ? ["-addext", `subjectAltName=${alternativeNames}`] : []),
      ]),
  };
}
