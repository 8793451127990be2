// Asking boardd.

/** boardd has answered, with an error. Any other error means that it cannot be reached. */
export class Refusal extends Error {}

/**
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} parameters
 */
export function addressFor(path, parameters) {
  // Not the page's own address, which may hold a password that `fetch` refuses.
  const address = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== null && value !== undefined) address.searchParams.set(name, String(value));
  }
  return address.href;
}

/**
 * @param {string} path
 * @param {Parameters<typeof addressFor>[1]} parameters
 * @param {number} patience In milliseconds.
 */
export async function ask(path, parameters = {}, patience = 40_000) {
  const response = await fetch(addressFor(path, parameters), { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

/**
 * Makes a task run one at a time. However often it is called meanwhile, it runs once more.
 * @param {() => Promise<void>} task
 * @param {(error: unknown) => void} report Gets null after a success.
 */
export function oneAtATime(task, report) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await task().then(() => report(null), report);
    }
    isRunning = false;
  };
}
