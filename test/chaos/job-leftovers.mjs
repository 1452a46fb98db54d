// What may remain of a job queue once every job has ended and every waiter has settled.
export const FINAL_STATES = ['completed', 'dead', 'cancelled', 'expired'];

/** These belong to the queue, and not to any one job. */
const LASTING = /^(state|history|workers|stacks|buried|bell|news|receipt:.*)$/;
/** A declared schedule outlives its jobs. */
const OF_SCHEDULE = /^(recurrences|recurrenceIds|declared|replanned)$/;

/**
 * Takes the queue's keys by the ends of their names, with its own as `payloads`. Each has its fields or
 * members, with their values. A key that is not known here counts as left over.
 */
export function findLeftovers(keys) {
  const has = (name, token) => token in (keys[name] ?? {});
  const hasEnded = (token) => FINAL_STATES.some((state) => has(state, token));
  const isStored = (token) => has('payloads', token) && has('facts', token);
  const mayRemain = {
    ...Object.fromEntries(FINAL_STATES.map((state) => [state, isStored])),
    payloads: hasEnded,
    facts: (token, json) => hasEnded(token) && !JSON.parse(json).watchers,
    keys: hasEnded,
    progress: hasEnded,
    results: (token) => has('completed', token),
    records: (token) => has('dead', token),
    ids: (_, token) => hasEnded(token),
  };
  return Object.entries(keys)
    .filter(([name]) => !LASTING.test(name) && !OF_SCHEDULE.test(name))
    .flatMap(([name, entries]) =>
      Object.entries(entries)
        .filter(([field, value]) => !mayRemain[name]?.(field, value))
        .map(([field]) => `${name}: ${field}`),
    );
}
