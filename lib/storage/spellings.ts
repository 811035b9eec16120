/** What precedes a location's path. */
const ORIGIN = /^([a-z][a-z0-9+.-]*):\/\/([^/]*)/i;
const ALIASES = new Map(Object.entries({ s3a: "s3", s3n: "s3", gcs: "gs" }));
const AZURE_SCHEME = /^(az|azure|abfss?|wasbs?)$/;
const AZURE_AUTHORITY = /^([^@]+)@([^.:]+)(?:\.privatelink)?(?:\.(?:dfs|blob)\.([^:]+))?(?::443)?$/;
const AZURE_URL = /^https:\/\/([^./@]+\.(?:dfs|blob)\.core\.[^/]+)\/([^/]+)/i;
const HDFS = /^(hdfs|s?webhdfs|viewfs):/;
export const AZURE_PUBLIC_SUFFIX = "core.windows.net";

/**
 * One spelling of a URI's scheme and authority, where engines have several. The rest stays as it is.
 *
 * - S3 is `s3://BUCKET`, and Google Cloud Storage `gs://BUCKET`.
 * - Azure is `abfss://CONTAINER@ACCOUNT.dfs.SUFFIX`, which all engines read, or `az://CONTAINER` if no account is named.
 * - HDFS is `hdfs://AUTHORITY` without the default port, since a nameservice has none.
 */
export function withNormalOrigin(uri: string): string {
  return uri
    .replace(AZURE_URL, "abfss://$2@$1")
    .replace(/^hdfs:(?=\/[^/])/, "hdfs://")
    .replace(ORIGIN, (_, spelled: string, authority: string) => {
      const scheme = spelled.toLowerCase();
      if (scheme === "hdfs") return `hdfs://${authority.replace(/:8020$/, "")}`;
      if (!AZURE_SCHEME.test(scheme)) return `${ALIASES.get(scheme) ?? scheme}://${authority}`;
      const [, container, account, suffix = AZURE_PUBLIC_SUFFIX] =
        AZURE_AUTHORITY.exec(authority.toLowerCase()) ?? [];
      return container ? `abfss://${container}@${account}.dfs.${suffix}` : `az://${authority}`;
    });
}

/**
 * A path that a table's metadata holds, with what it leaves to its writer's settings taken from the table's location,
 * which is normal: the account of an Azure container, or the HDFS cluster.
 */
export function completedBy(table: string, path: string): string {
  if (isOnHdfs(table)) return completedOnHdfs(table, path);
  if (!/^(abfss|az):/.test(table)) return path;
  const uri = withNormalOrigin(path);
  const [home, origin] = [originOf(table), originOf(uri)];
  const isPartOf = (short: string, long: string): boolean =>
    short.startsWith("az://") && long.startsWith(`abfss://${short.slice("az://".length)}@`);
  return isPartOf(origin, home) || isPartOf(home, origin) ? home + uri.slice(origin.length) : path;
}

/**
 * A cluster goes by its nameservice, and by each name and port of each NameNode, and nothing here can tell that they are
 * one. So a file in the table's own folder counts as the table's under any of them.
 */
function completedOnHdfs(table: string, path: string): string {
  const uri = withNormalOrigin(path);
  const [home, origin] = [originOf(table), originOf(uri)];
  const complete = home + uri.slice(origin.length);
  const isInside = complete.startsWith(`${table}/`) && complete.length > table.length + 1;
  return path.startsWith("/") || origin === "hdfs://" || (isOnHdfs(origin) && isInside) ? complete : path;
}

export function isOnHdfs(location: string): boolean {
  return HDFS.test(location);
}

/** Empty for a path without one. */
export function originOf(location: string): string {
  return ORIGIN.exec(location)?.[0] ?? "";
}
