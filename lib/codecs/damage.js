/** Its message goes on from "the file is damaged:". It never quotes a value. */
export class Damage extends Error {}

/** @param {unknown} condition @param {string} problem @returns {asserts condition} */
export function check(condition, problem) {
  if (!condition) throw new Damage(problem);
}
