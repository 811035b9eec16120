import type { Table } from "../../clients/typescript/index.ts";
import type { Data } from "../data.ts";
import { describeRate, figure, median, perSecond, type Row } from "../report.ts";
import { type Run, Server, VECTORS } from "../server.ts";

const ROWS = 10_000;
const [ROUNDS, WRITERS, EACH] = [100, 16, 8];
const SOLE_WRITER = { "lakegate.soleWriter": "true" };

const adding = (id: number) => ({ where: `id = ${id}`, set: { val: "val + 1" } });
const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** A Delta table and an Iceberg table, whose rows each gain 1 in one transaction. */
export async function* transactions(data: Data): AsyncIterable<Row> {
  const files = await data.scattered(1, ROWS);
  const gaining = (count: number, times: number) =>
    data.checksum(`SELECT range AS id, if(range < ${count}, ${times}, 0) AS val FROM range(${ROWS})`);
  yield* await Server.during({ warehouse: await data.newFolder() }, async (server) => {
    const { statements, transactions } = server.client;
    let ids = 0;
    const pair = async (hasVectors = false): Promise<Table[]> => [
      await server.table("delta", files, { ...SOLE_WRITER, ...(hasVectors && VECTORS.delta) }),
      await server.table("iceberg", files, hasVectors ? VECTORS.iceberg : {}),
    ];
    const update = ({ name }: Table, id: number) =>
      statements.update({ table: name, requestId: `${ids++}`, ...adding(id) });
    const together = (tables: Table[], id: number, versions: readonly { version: bigint }[] = []) =>
      transactions.transact({
        requestId: `${ids++}`,
        tables: tables.map(({ name }, at) => ({
          table: name,
          readVersion: versions[at]?.version,
          steps: [{ kind: { case: "update", value: adding(id) } }],
        })),
      });
    const serially = (call: (id: number) => Promise<unknown>, count = ROUNDS): Promise<Run> =>
      server.measure([range(count).map((id) => () => call(id))]);

    const cost = async (hasVectors: boolean): Promise<Row> => {
      const [joint, apart] = [await pair(hasVectors), await pair(hasVectors)];
      const [ours, theirs]: [number[], number[]] = [[], []];
      // In turns, so that both meet the same machine.
      for (const id of range(ROUNDS)) {
        ours.push((await serially(() => together(joint, id), 1)).wallMs);
        const both = async (): Promise<void> => {
          for (const table of apart) await update(table, id);
        };
        theirs.push((await serially(both, 1)).wallMs);
      }
      for (const table of [...joint, ...apart]) await server.check(table, await gaining(ROUNDS, 1));
      const ratio = median(ours) / median(theirs);
      return {
        workload: `A transaction that updates a row of a Delta and of an Iceberg table, ${hasVectors ? "deletion vectors" : "copy-on-write"}`,
        lakegate: `${figure(median(ours))} ms`,
        comparedWith: `The two updates, one after the other: ${figure(median(theirs))} ms`,
        result: `${figure(ratio)}× the time`,
        target: "at most 4×",
        isMet: ratio <= 4,
      };
    };

    /** Any abort fails the benchmark. */
    const crowd = async (): Promise<Row> => {
      const tables = await pair();
      const names = tables.map(({ name }) => name);
      const readAndWrite = async (id: number) =>
        together(tables, id, (await transactions.getVersions({ tables: names })).tables);
      const run = await server.measure(
        range(WRITERS).map((id) => range(EACH).map(() => () => readAndWrite(id))),
      );
      for (const table of tables) await server.check(table, await gaining(WRITERS, EACH));
      const alone = await serially(readAndWrite);
      return {
        workload: `The same with read versions, ${WRITERS} writers on their own rows of one file in each, copy-on-write`,
        lakegate: `${describeRate(run)}, no abort`,
        comparedWith: `One writer: ${describeRate(alone)}`,
        result: `${figure(perSecond(run) / perSecond(alone))}×`,
        target: "no abort",
        isMet: run.latenciesMs.length === WRITERS * EACH,
      };
    };

    const bystander = async (): Promise<Row> => {
      const beside = async (load: (tables: Table[], id: number) => Promise<unknown>): Promise<number> => {
        const [tables, table] = [await pair(), await server.table("delta", files)];
        let isOver = false;
        const loading = (async () => {
          for (let id = 0; !isOver; id++) await load(tables, id);
        })();
        const run = await serially((id) => update(table, id));
        isOver = true;
        await loading;
        await server.check(table, await gaining(ROUNDS, 1));
        return median(run.latenciesMs);
      };
      const plain = await beside((tables, id) => Promise.all(tables.map((table) => update(table, id))));
      const joint = await beside(together);
      return {
        workload: "An update of a third table, while such transactions run",
        lakegate: `${figure(joint)} ms`,
        comparedWith: `While the same updates run as statements: ${figure(plain)} ms`,
        result: `${figure(joint / plain)}× the time`,
        target: "at most 1.1×",
        isMet: joint / plain <= 1.1,
      };
    };
    return [await cost(false), await cost(true), await crowd(), await bystander()];
  });
}
