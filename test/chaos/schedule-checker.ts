import { SCHEDULE } from './schedule-workload.mjs';

type Stamp = { pid: number; at: number };
type Run = Stamp & { event: 'ran'; id: string; dueAt: number };
/** `up`: Redis answered the worker. `down`: it did not, the worker is stopping, or the schedule is paused. */
export type ScheduleEntry = Run | (Stamp & { event: 'up' | 'down' });

/** All that the schedule leaves behind. Workers and Redis share one machine, and so one clock. */
export interface ScheduleHistory {
  /** In the order in which it happened. */
  journal: ScheduleEntry[];
  /** What Redis holds besides the schedule and its finished jobs. */
  left: string[];
}

const { every } = SCHEDULE;

/** Making an occurrence takes two round trips, and two of these end before the next is due. */
export const LONGEST_GAP = every * 0.4;
/** How long a worker must be up around an occurrence. The time before outlasts its pause between retries. */
export const MARGIN = { before: 6_000, after: 2 * every };

/** For each way to break a promise about schedules, the due times that show it. */
export function findScheduleViolations({ journal, left }: ScheduleHistory) {
  const runs = runsIn(journal);
  const idAt = new Map(runs.map(({ dueAt, id }) => [dueAt, id]));
  const owed = owedOccurrences(journal);
  const timesOf = (isWrong: (run: Run) => boolean) => [
    ...new Set(runs.filter(isWrong).map(({ dueAt }) => dueAt)),
  ];

  return {
    'occurrence made twice': timesOf(({ dueAt, id }) => idAt.get(dueAt) !== id),
    'occurrence early': timesOf(({ dueAt, at }) => at < dueAt),
    'occurrence off schedule': timesOf(({ dueAt }) => dueAt % every !== 0),
    'occurrence missing': owed.filter((dueAt) => !idAt.has(dueAt)),
    'no occurrence checked': owed.length > 0 ? [] : ['no worker was up for long enough'],
    'left of the schedule': left,
  };
}

export function scheduleFigures({ journal }: ScheduleHistory) {
  const runs = runsIn(journal);
  return {
    'occurrences run': `${new Set(runs.map(({ dueAt }) => dueAt)).size}, in ${runs.length} runs`,
    '  due while a worker was up': owedOccurrences(journal).length,
  };
}

/** The due times that lie well inside a stretch in which one worker kept getting answers from Redis. */
export function owedOccurrences(journal: ScheduleEntry[]): number[] {
  const stretches: { from: number; to: number }[] = [];
  const current = new Map<number, (typeof stretches)[0]>();
  for (const { event, pid, at } of journal) {
    if (event === 'down') current.delete(pid);
    if (event !== 'up') continue;
    const stretch = current.get(pid);
    if (stretch && at - stretch.to <= LONGEST_GAP) stretch.to = at;
    else {
      stretches.push({ from: at, to: at });
      current.set(pid, stretches.at(-1)!);
    }
  }

  const owed = new Set<number>();
  for (const { from, to } of stretches) {
    const first = Math.ceil((from + MARGIN.before) / every) * every;
    for (let dueAt = first; dueAt + MARGIN.after <= to; dueAt += every) owed.add(dueAt);
  }
  return [...owed];
}

const runsIn = (journal: ScheduleEntry[]) => journal.filter((entry) => entry.event === 'ran');
