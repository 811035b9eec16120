import type { ComponentProps } from "react";
import { amended, type Route } from "../route.ts";

interface Props {
  readonly route: Route;
  readonly button: string;
  /** By the parameter that each sets. */
  readonly fields: Readonly<Record<string, ComponentProps<"input">>>;
  /** Hears that the same was asked for again, which leaves the address as it is. */
  onRepeat(): unknown;
}

export const VERSION_FIELD = {
  inputMode: "numeric",
  pattern: "\\d{1,18}",
  title: "A version's number",
  size: 10,
} as const;

/** Puts its fields into the page's address. */
export function FilterForm({ route, button, fields, onRepeat }: Props) {
  return (
    <form
      key={String(route.query)}
      className="tools"
      onSubmit={(event) => {
        event.preventDefault();
        const given = [...new FormData(event.currentTarget)].map(([name, value]) => [
          name,
          value || undefined,
        ]);
        const address = amended(route, Object.fromEntries(given));
        if (address === amended(route, {})) onRepeat();
        else location.assign(address);
      }}
    >
      {Object.entries(fields).map(([name, field]) => (
        <input
          key={name}
          name={name}
          defaultValue={route.query.get(name) ?? ""}
          autoComplete="off"
          spellCheck={false}
          {...field}
        />
      ))}
      <button type="submit">{button}</button>
    </form>
  );
}
