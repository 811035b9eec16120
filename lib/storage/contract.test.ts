import { join } from "node:path";
import { storageContract } from "../../test/support/storage-contract.ts";

storageContract("on disk", (folder) => ({ warehouse: join(folder, "warehouse"), env: {} }));
