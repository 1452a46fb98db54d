import { exactly, type Faults } from './rules.js';
import type { Keys } from './snapshot.js';

interface Recurrence {
  declared?: boolean;
  paused?: boolean;
}

/** The schedules of one job name. Each that is not paused has a time in the set that its ticker reads. */
export function* checkSchedules(keys: Keys): Faults {
  const schedules = [...keys.parsed<Recurrence>('recurrences')];
  const has = (name: string, belongs: (schedule: Recurrence) => unknown) =>
    exactly(
      name,
      keys.members(name),
      schedules.filter(([, schedule]) => belongs(schedule)).map(([id]) => id),
    );

  yield* has('recurrenceIds', () => true);
  yield* has('templates', ({ declared }) => !declared);
  yield* has('upcoming', ({ declared, paused }) => !declared && !paused);
  yield* has('declared', ({ declared, paused }) => declared && !paused);
}
