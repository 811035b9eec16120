import { assertWithin } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";

export const MAX_LISTED_NAMES = 100_000;
const MAX_PAGES = 10_000;

/** The names on all of a listing's pages, sorted. A page may be empty and yet not the last. */
export async function allPages(
  label: string,
  page: (token: string | undefined) => Promise<{ names: readonly string[]; next: string | null | undefined }>,
): Promise<string[]> {
  const [all, tokens] = [new Set<string>(), new Set<string>()];
  for (let token: string | undefined; ; ) {
    const { names, next } = await page(token);
    for (const name of names) all.add(name);
    assertWithin(all.size, MAX_LISTED_NAMES, `or more names in a listing of ${label}`);
    if (!next) return [...all].sort();
    if (tokens.has(next) || tokens.size === MAX_PAGES)
      throw new LakegateError("STORAGE_UNAVAILABLE", `the pages of ${label} do not end`);
    tokens.add(next);
    token = next;
  }
}
