import { readFile } from "node:fs/promises";
import { userInfo } from "node:os";
import { LakegateError } from "../../errors.ts";
import { httpUrlOf } from "../remote/requests.ts";
import type { Variables } from "../remote/store.ts";
import { originOf, withNormalOrigin } from "../spellings.ts";
import { HdfsStore } from "./store.ts";
import { type Login, WebHdfs } from "./webhdfs.ts";

const VARIABLE = "LAKEGATE_WEBHDFS_URLS";
const DEFAULT_PORTS = { http: 9870, https: 9871 };

/**
 * A client for each cluster that `roots` name, and for no other, so that no table can draw a token elsewhere. `login`
 * takes the place of the one that the variables give.
 */
export function openHdfs(env: Variables, roots: readonly string[], login: Login = loginOf(env)): HdfsStore {
  const origins = [...new Set(roots.map(originOf))];
  if (origins.some((origin) => origin.endsWith("://")))
    throw refusal(
      "an HDFS location names no cluster: write hdfs://NAMENODE[:PORT]/PATH or hdfs://NAMESERVICE/PATH",
    );
  const given = nameNodesOf(
    env[VARIABLE] ?? "",
    origins.filter((origin) => origin.startsWith("hdfs:")),
  );
  const clientOf = (origin: string): WebHdfs =>
    new WebHdfs(given.get(origin) ?? [usualAddressOf(origin)], login);
  return new HdfsStore(new Map(origins.map((origin) => [origin, clientOf(origin)])));
}

/** Reads `[CLUSTER=]URL,...`, by the cluster's origin. */
function nameNodesOf(text: string, origins: readonly string[]): Map<string, string[]> {
  const nameNodes = new Map<string, string[]>();
  for (const entry of text.split(/[,\s]+/).filter(Boolean)) {
    const [, cluster, address = ""] = /^(?:([^=/]+)=)?(.*)$/.exec(entry) ?? [];
    const url = new URL(httpUrlOf(`an entry of ${VARIABLE}`, address));
    if (url.username || url.search) throw refusal(`${VARIABLE} takes no user, password or query`);
    if (!cluster && origins.length > 1)
      throw refusal(`the locations name several clusters: write CLUSTER=URL in ${VARIABLE}`);
    const origin = cluster ? withNormalOrigin(`hdfs://${cluster}`) : (origins[0] ?? "");
    if (cluster && !origins.includes(origin))
      throw refusal(`${VARIABLE} names ${cluster}, which no allowed location does`);
    nameNodes.set(origin, [...(nameNodes.get(origin) ?? []), url.href.replace(/(\/webhdfs\/v1)?\/*$/, "")]);
  }
  return nameNodes;
}

/** The port of `hdfs://` is that of Hadoop's own protocol, and says nothing about HTTP's. */
function usualAddressOf(origin: string): string {
  const [, scheme, host, port] = /^(\w+):\/\/(.*?)(?::(\d+))?$/s.exec(origin) ?? [];
  const protocol = scheme === "swebhdfs" ? "https" : "http";
  return httpUrlOf(
    `the NameNode of ${origin}`,
    `${protocol}://${host}:${(scheme !== "hdfs" && port) || DEFAULT_PORTS[protocol]}`,
  );
}

function loginOf({ LAKEGATE_WEBHDFS_TOKEN_FILE: file, HADOOP_USER_NAME: name }: Variables): Login {
  if (file) {
    // Read every time, so that whatever renews the token need only replace the file.
    return async () => {
      const delegation = (await readFile(file, "utf8")).trim();
      if (/^[\w-]+$/.test(delegation)) return { delegation };
      throw new Error("LAKEGATE_WEBHDFS_TOKEN_FILE does not hold a delegation token in its URL form");
    };
  }
  const user = { "user.name": name || processUser() };
  return async () => user;
}

function processUser(): string {
  try {
    return userInfo().username;
  } catch {
    throw refusal("this process's user has no name: set HADOOP_USER_NAME");
  }
}

function refusal(detail: string): LakegateError {
  return new LakegateError("BAD_REQUEST", detail);
}
