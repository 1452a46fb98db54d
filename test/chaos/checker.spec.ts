import { expect, it } from '@jest/globals';
import { range } from '../support/app.js';
import { findViolations, type History } from './checker.js';
import { planFaults } from './faults.js';
import { failsAlways, keyOf, queueOf } from './workload.mjs';

const numbers = range(4_000);
const inQueue = (queue: string) => numbers.filter((n) => queueOf(n) === queue && !failsAlways(n));
const isRepeat = (n: number) => queueOf(n) === 'deduplicated' && n % 2 === 1;

const [plain] = inQueue('list') as [number];
const [original, repeat] = inQueue('deduplicated') as [number, number];
const [early, later] = inQueue('ordered').filter((n) => keyOf(n) === 18) as [number, number];

function cleanHistory(): History {
  const stored = numbers.filter((n) => !isRepeat(n));
  return {
    sends: new Map(numbers.map((n) => [n, isRepeat(n) ? 'repeat' : 'confirmed'])),
    completions: stored.filter((n) => !failsAlways(n)).map((n) => ({ n, at: n })),
    dead: stored.filter(failsAlways),
    left: [],
    load: { memory: 1_100, longestCall: 20 },
    maxmemory: 1_000,
  };
}

function brokenPromises(spoil: (history: History) => unknown) {
  const history = cleanHistory();
  spoil(history);
  return Object.entries(findViolations(history)).flatMap(([name, cases]) =>
    cases.length > 0 ? [name] : [],
  );
}

const forget = (history: History, lost: number) =>
  (history.completions = history.completions.filter(({ n }) => n !== lost));
const complete = (history: History, n: number) => history.completions.push({ n, at: 9_999 });

it('accepts duplicates, and an unsure send that never came', () => {
  const allowed = (history: History) => {
    complete(history, early);
    history.sends.set(plain, 'unsure');
    forget(history, plain);
  };
  expect(brokenPromises(allowed)).toEqual([]);
});

it.each<[string, (history: History) => unknown]>([
  ['lost', (history) => forget(history, plain)],
  ['never sent', (history) => history.sends.delete(plain)],
  ['arrived though not stored', (history) => history.sends.set(plain, 'refused')],
  ['left pending', (history) => history.left.push('list: 1 active')],
  ['dead-lettered without cause', (history) => history.dead.push(plain)],
  ['out of order', (history) => history.completions.unshift({ n: later, at: 0 })],
  [
    'id stored twice',
    (history) => (history.sends.set(repeat, 'confirmed'), complete(history, repeat)),
  ],
  [
    'repeat of nothing',
    (history) => (history.sends.set(original, 'unsure'), forget(history, original)),
  ],
  ['over the rate limit', (history) => inQueue('limited').map((n) => complete(history, n))],
  ['a fifth over maxmemory', (history) => (history.load.memory = 1_201)],
  ['stalled Redis', (history) => (history.load.longestCall = 151)],
])('finds "%s"', (name, spoil) => {
  expect(brokenPromises(spoil)).toEqual([name]);
});

it('plans the same faults from the same seed', () => {
  expect(planFaults(1, 3)).toEqual(planFaults(1, 3));
  expect(planFaults(1, 3)).not.toEqual(planFaults(2, 3));
});
