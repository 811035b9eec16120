import { expect, test } from "vitest";
import { deferred } from "../../deferred.ts";
import { Overtaking } from "./overtaking.ts";

test("lone tasks pass a request that has many in the queue, in turns with it", async () => {
  const overtaking = new Overtaking();
  const offer = (request = new AbortController().signal) => {
    const [done, task] = [deferred(), { goesFirst: false }];
    const ended = overtaking.during(request, (goesFirst) => {
      task.goesFirst = goesFirst;
      return done.promise;
    });
    const end = () => {
      done.resolve();
      return ended;
    };
    return { ...task, end };
  };
  const order = (tasks) => tasks.map(({ goesFirst }) => goesFirst);
  expect(order([offer(), offer()])).toEqual([false, false]);
  const large = new AbortController().signal;
  const many = [offer(large), offer(large), offer(large)];
  expect(order(many)).toEqual([false, false, false]);

  const lone = [offer(), offer(), offer(), offer()];
  expect(order(lone)).toEqual([true, true, true, true]);
  await lone[0].end();
  expect(offer().goesFirst).toBe(false);
  await many[0].end();
  expect(order([offer(), offer()])).toEqual([true, false]);
});
