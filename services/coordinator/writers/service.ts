import type { ServiceBinding } from "../api/handlers.ts";
import type { Catalog } from "../tables/catalog.ts";

export function writerServices(_catalog: Catalog): ServiceBinding[] {
  return [];
}
