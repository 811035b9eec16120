/** A promise together with the means to settle it. */
export interface Deferred<Result> {
  readonly promise: Promise<Result>;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export function deferred<Result = void>(): Deferred<Result> {
  let settlers: Omit<Deferred<Result>, "promise"> | undefined;
  const promise = new Promise<Result>((resolve, reject) => {
    settlers = { resolve, reject };
  });
  return { promise, ...(settlers as Omit<Deferred<Result>, "promise">) };
}

/** Waits for `promise`, and calls `onAbort` if the signal fires meanwhile. */
export async function watching<Result>(
  signal: AbortSignal,
  promise: Promise<Result>,
  onAbort: () => void,
): Promise<Result> {
  if (signal.aborted) onAbort();
  signal.addEventListener("abort", onAbort, { once: true });
  try {
    return await promise;
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}
