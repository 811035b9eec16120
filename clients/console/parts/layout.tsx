import type { ReactNode } from "react";

export function Card({ title, tools, children }: { title: string; tools?: ReactNode; children: ReactNode }) {
  return (
    <section className="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}

/** Labelled values. Empty ones are left out. */
export function Facts({ facts }: { facts: Readonly<Record<string, ReactNode>> }) {
  return (
    <dl className="facts">
      {Object.entries(facts).map(
        ([label, value]) =>
          value && (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Badge({ tone, children }: { tone?: "good" | "warning" | "bad"; children: ReactNode }) {
  return <span className={`badge ${tone ?? ""}`}>{children}</span>;
}

export interface Column<Item> {
  readonly title: string;
  readonly isNumeric?: boolean;
  cell(item: Item): ReactNode;
}

interface GridProps<Item> {
  readonly items: readonly Item[];
  readonly columns: readonly Column<Item>[];
  keyOf(item: Item, index: number): string | number | bigint;
  isChosen?(item: Item): boolean;
}

export function Grid<Item>({ items, columns, keyOf, isChosen }: GridProps<Item>) {
  const classOf = ({ isNumeric }: Column<Item>) => (isNumeric ? "number" : undefined);
  return (
    <div className="scroller">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.title} scope="col" className={classOf(column)}>
                {column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {items.map((item, index) => (
            <tr key={keyOf(item, index)} className={isChosen?.(item) ? "chosen" : undefined}>
              {columns.map((column) => (
                <td key={column.title} className={classOf(column)}>
                  {column.cell(item)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Links to other pages of a list. One without an address is left out. */
export function Pager({ links }: { links: Readonly<Record<string, string | false>> }) {
  const given = Object.entries(links).filter((link): link is [string, string] => link[1] !== false);
  if (given.length === 0) return null;
  return (
    <nav className="pager" aria-label="Pages">
      {given.map(([label, href]) => (
        <a key={label} className="button" href={href}>
          {label}
        </a>
      ))}
    </nav>
  );
}
