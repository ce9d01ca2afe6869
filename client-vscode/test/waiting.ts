import { setTimeout as sleep } from "node:timers/promises";

/** Far more than any step takes, so that a busy machine fails no test. */
export const PATIENCE_MS = 180_000;

type Maybe<T> = T | undefined | null | false;

export async function eventually<T>(what: string, look: () => Maybe<T> | Promise<Maybe<T>>): Promise<T> {
  const deadline = Date.now() + PATIENCE_MS;
  while (Date.now() < deadline) {
    const found = await look();
    if (found) {
      return found;
    }
    await sleep(200);
  }
  throw new Error(`It never happened that ${what}.`);
}
