/** Up to this length, a loop is quicker than the view that a native copy needs. */
const MAX_LOOPED_BYTES = 48;

/** @param {Uint8Array} source @param {number} from @param {number} to @param {Uint8Array} target @param {number} at */
export function copyBytes(source, from, to, target, at) {
  if (to - from > MAX_LOOPED_BYTES)
    target.set(new Uint8Array(source.buffer, source.byteOffset + from, to - from), at);
  else for (let index = from, next = at; index < to; index++) target[next++] = source[index] ?? 0;
}
