import { ConflictError, Lakegate, type Row, type TableClient } from "../../clients/typescript/index.ts";

export const MINUTES = 30;
export const BUSIEST_TABLE = "shop.orders";

const FIRST_ORDERS = 600;
const COUNTRIES = ["DE", "FR", "GB", "NL", "SE", "US"];
const PAGES = ["/", "/search", "/basket", "/checkout"];
const KEEPS_NO_FILES = { "delta.deletedFileRetentionDuration": "interval 0 seconds" };

const times = (length: number, start = 0): number[] => Array.from({ length }, (_, index) => start + index);

/** A small shop's jobs, whose commits and conflicts are real. They leave something on each page of the console. */
export class Shop {
  readonly #address: string;
  readonly #clients = new Map<string, Lakegate>();
  readonly #tables = new Map<string, Promise<TableClient>>();
  #orders = FIRST_ORDERS;

  constructor(address: string) {
    this.#address = address;
  }

  /** `nextMinute` moves the server's clock on. */
  async run(format: "delta" | "iceberg", nextMinute: () => void): Promise<void> {
    try {
      await this.#createTables(format);
      const customers = await this.#table("crm-mirror", "shop.customers");
      const mirror = await customers.openWriter("crm-mirror", { keyColumns: ["id"] });
      const changes = (minute: number) => ({
        rows: times(40, minute * 4).map((id) => ({
          id,
          country: COUNTRIES[(id + minute) % COUNTRIES.length],
        })),
        state: `lsn 0/${(0x16b3748 + minute * 4096).toString(16).toUpperCase()}`,
      });
      for (const minute of times(MINUTES)) {
        nextMinute();
        await Promise.all([
          this.#trade(minute),
          this.#keepBooks(minute),
          minute % 12 === 0 && mirror.write(changes(minute)),
        ]);
      }
      await mirror.prepare(changes(MINUTES));
    } finally {
      for (const client of this.#clients.values()) client.close();
    }
  }

  async #createTables(format: "delta" | "iceberg"): Promise<void> {
    const lake = this.#client("setup");
    const create = async (name: string, schema: string, rows: Row[], more = {}) =>
      (await lake.createTable(name, { schema, ...more })).append(rows);
    await Promise.all([
      create(
        BUSIEST_TABLE,
        "id bigint not null, customer bigint, status string, total decimal(9,2)",
        times(FIRST_ORDERS).map(order),
        { format },
      ),
      lake.createTable("shop.customers", { schema: "id bigint not null, country string", format: "iceberg" }),
      create(
        "shop.stock",
        "item bigint, count int",
        times(500).map((item) => ({ item, count: 100 })),
        { properties: KEEPS_NO_FILES },
      ),
      create(
        "finance.invoices",
        "id bigint, cents bigint",
        times(2_000).map((id) => ({ id, cents: 995 + id })),
        {
          properties: { "delta.enableDeletionVectors": "true" },
        },
      ),
      lake.createTable("web.clicks", { schema: "visitor bigint, page string", format: "iceberg" }),
    ]);
  }

  /** Jobs that have read one version change orders. Most touch different rows, and now and then two want the same. */
  async #trade(minute: number): Promise<void> {
    const orders = await this.#table("checkout", BUSIEST_TABLE);
    const { version: readVersion } = await orders.describe();
    const mark = async (job: string, where: string, status: string): Promise<void> => {
      const table = await this.#table(job, BUSIEST_TABLE);
      await table.update({ where, set: { status: `'${status}'` }, readVersion }).catch((error: unknown) => {
        if (!(error instanceof ConflictError)) throw error;
      });
    };
    const id = minute * 10;
    const isRush = minute >= 17 && minute < 23;
    await mark("billing", `id = ${id} AND status = 'open'`, "paid");
    await Promise.all([
      minute % 4 === 0 && orders.append(times(12).map(() => order(this.#orders++))),
      (isRush || minute % 2 === 1) && mark("fulfilment", `id = ${id + 1}`, "shipped"),
      ...times(isRush ? 1 + (minute % 3) : 0, id + 2).map((other) =>
        mark("fulfilment", `id = ${other}`, "shipped"),
      ),
      (isRush || minute % 7 === 0) && mark("refunds", `id = ${id} AND total > 5`, "refunded"),
      (minute % 9 === 4 || (isRush && minute % 2 === 0)) &&
        mark("fraud-check", `customer = ${order(id).customer}`, "held"),
    ]);
    if (minute % 12 === 11) await mark("billing", `id = ${id + 1}`, "paid");
  }

  async #keepBooks(minute: number): Promise<void> {
    if (minute % 3 !== 1) {
      const clicks = times(30, minute * 30).map((visitor) => ({
        visitor,
        page: PAGES[visitor % PAGES.length],
      }));
      await (await this.#table("tracker", "web.clicks")).append(clicks);
    } else if (minute % 9 === 1) {
      await (await this.#table("warehouse", "shop.stock")).update({
        where: `item = ${minute}`,
        set: { count: "count - 1" },
      });
    } else if (minute === 25) {
      await (await this.#table("retention", "finance.invoices")).delete({ where: `id < ${minute * 17}` });
    }
  }

  #table(job: string, name: string): Promise<TableClient> {
    const table = this.#tables.get(`${job} ${name}`) ?? this.#client(job).table(name);
    this.#tables.set(`${job} ${name}`, table);
    return table;
  }

  #client(job: string): Lakegate {
    const client = this.#clients.get(job) ?? new Lakegate(this.#address, { writer: job });
    this.#clients.set(job, client);
    return client;
  }
}

function order(id: number) {
  return { id, customer: 1_000 + id, status: "open", total: `${9 + ((id * 37) % 180)}.95` };
}
