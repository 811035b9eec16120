import { storage } from "@googleapis/storage";
import { GoogleAuth } from "google-auth-library";
import { messageOf } from "../../errors.ts";
import { httpUrlOf } from "../remote/requests.ts";
import type { Variables } from "../remote/store.ts";
import { type Authorize, GcsStore } from "./store.ts";

const SCOPE = "https://www.googleapis.com/auth/devstorage.read_write";

/** `authorize` takes the place of the credentials that the variables give. */
export function openGcs(env: Variables, authorize: Authorize = authorizationOf(env)): GcsStore {
  return new GcsStore(storage("v1"), endpointOf(env), authorize);
}

function endpointOf({ STORAGE_EMULATOR_HOST: emulator, LAKEGATE_GCS_ENDPOINT: endpoint }: Variables): string {
  if (emulator)
    return httpUrlOf("STORAGE_EMULATOR_HOST", emulator.includes("://") ? emulator : `http://${emulator}`);
  return httpUrlOf("LAKEGATE_GCS_ENDPOINT", endpoint || "https://storage.googleapis.com");
}

/** Google's application default credentials. An emulator gets none. */
function authorizationOf(env: Variables): Authorize {
  if (env.STORAGE_EMULATOR_HOST) return async () => ({});
  // No call names a project, but without one the library would search for it, by running gcloud among other things.
  const auth = new GoogleAuth({ scopes: SCOPE, projectId: "none" });
  return async () => {
    try {
      return Object.fromEntries(await auth.getRequestHeaders());
    } catch (error) {
      // The parser's own words would quote the key.
      const cause =
        error instanceof SyntaxError
          ? "the file of GOOGLE_APPLICATION_CREDENTIALS, or gcloud's, is not valid JSON"
          : messageOf(error);
      // Without its status, which is not the storage service's.
      throw new Error(`Google's default credentials gave no token: ${cause}`);
    }
  };
}
