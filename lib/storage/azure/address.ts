import { LakegateError } from "../../errors.ts";

const LOCATION = /^(?:az:\/\/([\w$-]+)|abfss:\/\/([\w$-]+)@([a-z0-9]+\.dfs\.[a-z0-9.-]+))(?:\/(.*))?$/s;

export interface Address {
  readonly container: string;
  /** `ACCOUNT.dfs.SUFFIX`, unless the account is left to the variables. */
  readonly host: string | undefined;
  readonly name: string;
}

export function addressOf(location: string): Address {
  const [, alone, inAccount, host, name = ""] = LOCATION.exec(location) ?? [];
  const container = alone ?? inAccount;
  if (container === undefined)
    throw new LakegateError("BAD_REQUEST", `${location} does not name a container`);
  // Azure takes it for a slash, so the name could lead anywhere.
  if (name.includes("\\"))
    throw new LakegateError("BAD_FILE", `${location} has a backslash, which Azure cannot keep`);
  return { container, host, name };
}
