export const SHORTCUTS = {
  "/": "Search or filter",
  "j, k": "Next and previous row",
  "1 to 6": "A table's tabs",
  t: "Tables",
  w: "Running work",
  Esc: "Leave a field, or close a dialog",
  "?": "This list",
};

/** Each acts on the page as a click or the Tab key would. */
export function onShortcut(event: KeyboardEvent): void {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
    if (key === "Escape") target.blur();
    return;
  }
  const all = (selector: string): HTMLElement[] => [...document.querySelectorAll<HTMLElement>(selector)];
  if (key === "/") all("main input")[0]?.focus();
  else if (key === "j" || key === "k") {
    const rows = all("main [data-row]");
    const index = rows.indexOf(document.activeElement as HTMLElement);
    rows[Math.min(Math.max(index + (key === "j" ? 1 : -1), 0), rows.length - 1)]?.focus();
  } else {
    const keyed = all("[aria-keyshortcuts]").find((each) => each.getAttribute("aria-keyshortcuts") === key);
    if (!keyed) return;
    keyed.click();
  }
  event.preventDefault();
}
