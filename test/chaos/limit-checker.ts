import type { ProcessEvent } from './child.js';
import type { Ending } from './job-checker.js';
import { LIMITS } from './limit-workload.mjs';

type Stamp = { pid: number; at: number };
type Start = Stamp & { event: 'started'; run: string; n: number; key: string };
type Stop = Stamp & { event: 'returned' | 'threw' | 'aborted'; run: string };
export type LimitEntry = Start | Stop | (Stamp & { event: ProcessEvent });

/** All that the jobs with limits leave behind. */
export interface LimitHistory {
  confirmed: number[];
  /** What the runs and their processes did, in the order in which it happened. */
  journal: LimitEntry[];
  endings: Ending[];
  /** What Redis holds besides finished jobs. */
  left: string[];
}

const { globalConcurrency, perKey, lease } = LIMITS;

/** A worker renews its lease every quarter, so one that starts a job has this much left, and to spare. */
const LEASE_LEFT = lease / 2;
/** A worker that wakes without its lease aborts after a twentieth of one. The rest is for a busy machine. */
const TIME_TO_ABORT = lease / 4;

/** For each way to break a promise about limits, the jobs or limits that show it. */
export function findLimitViolations({ confirmed, journal, endings, left }: LimitHistory) {
  const loads = loadsAtStarts(journal);
  const completed = new Set(endings.filter(({ state }) => state === 'completed').map(({ n }) => n));
  const over = (load: Measure, most: number) =>
    loads.filter((each) => each[load] > most).map(({ n }) => n);
  const limits = [
    ['globalConcurrency', 'running', globalConcurrency],
    ['perKey.concurrency', 'ofKey', perKey.concurrency],
    ['perKey.rateLimit', 'inWindow', perKey.rateLimit.max],
  ] as const;

  return {
    'over globalConcurrency': over('running', globalConcurrency),
    'over perKey.concurrency': over('ofKey', perKey.concurrency),
    // Redis counts a start before the handler notes it, so each slot may bring one from before the window.
    'over perKey.rateLimit': over('inWindow', perKey.rateLimit.max + perKey.concurrency),
    'limit never reached': limits
      .filter(([, load, limit]) => peak(loads, load) < limit)
      .map(([name]) => name),
    'limited job not completed': confirmed.filter((n) => !completed.has(n)),
    'left of limited jobs': left,
  };
}

export function limitFigures({ confirmed, journal }: LimitHistory) {
  const loads = loadsAtStarts(journal);
  const count = (event: string) => journal.filter((entry) => entry.event === event).length;
  const { max, per } = perKey.rateLimit;
  return {
    'limited jobs added': `${confirmed.length} confirmed`,
    '  runs': `${loads.length}, of which ${count('threw')} threw and ${count('aborted')} aborted`,
    '  most at once': `${peak(loads, 'running')} of ${globalConcurrency}`,
    '  most of a key at once': `${peak(loads, 'ofKey')} of ${perKey.concurrency}`,
    [`  most of a key in ${per} ms`]: `${peak(loads, 'inWindow')} of ${max} (+${perKey.concurrency} noted late)`,
    '  most excused as frozen': peak(loads, 'excused'),
  };
}

type Measure = 'running' | 'ofKey' | 'inWindow' | 'excused';
type Load = Record<Measure | 'n', number>;

const peak = (loads: Load[], load: Measure) =>
  loads.reduce((most, each) => Math.max(most, each[load]), 0);

/** What was going on as each run started, that run included. */
function loadsAtStarts(journal: LimitEntry[]): Load[] {
  const lapses = lapsesIn(journal);
  const isExcused = ({ pid, at }: Start, now: number) =>
    lapses.some(
      ({ from, thaw }) =>
        thaw.pid === pid && at < thaw.at && from <= now && now <= thaw.at + TIME_TO_ABORT,
    );

  const loads: Load[] = [];
  let open: Start[] = [];
  let recent: Start[] = [];
  for (const entry of journal) {
    if (entry.event === 'started') {
      open.push(entry);
      recent = [...recent.filter(({ at }) => entry.at - at < perKey.rateLimit.per), entry];
      const running = open.filter((run) => !isExcused(run, entry.at));
      loads.push({
        n: entry.n,
        running: running.length,
        ofKey: running.filter(({ key }) => key === entry.key).length,
        inWindow: recent.filter(({ key }) => key === entry.key).length,
        excused: open.length - running.length,
      });
    } else if (entry.event === 'killed') open = open.filter(({ pid }) => pid !== entry.pid);
    else if ('run' in entry) open = open.filter(({ run }) => run !== entry.run);
  }
  return loads;
}

/**
 * The freezes that may have outlasted a lease, and from when. A frozen worker cannot abort, so its runs
 * are still open when their slots go to others. The lease counts from the worker's last start, since it
 * may have been cut off before it froze.
 */
function lapsesIn(journal: LimitEntry[]) {
  const lastStart = new Map<number, number>();
  const frozenAt = new Map<number, number>();
  const lapses: { from: number; thaw: Stamp }[] = [];
  for (const { event, pid, at } of journal) {
    if (event === 'started') lastStart.set(pid, at);
    if (event === 'frozen') frozenAt.set(pid, at);
    if (event !== 'thawed') continue;
    const from = Math.max(frozenAt.get(pid)!, (lastStart.get(pid) ?? Infinity) + LEASE_LEFT);
    if (from <= at) lapses.push({ from, thaw: { pid, at } });
  }
  return lapses;
}
