import { until } from '../../support/until.js';
import { failure, FAR, mq, type Queue, refuse, SOON, type Stage } from './stage.js';

/** The ordering keys. The "behind" messages are sent to ordered groups only. */
const LANES = {
  a: ['dead', 'redriven', 'retrying', 'behind retrying 1', 'behind retrying 2', 'waiting'],
  b: ['done', 'held', 'behind held 1', 'behind held 2'],
  c: ['on trial', 'behind on trial'],
  d: ['redelivered', 'expired'],
  e: ['rescued', 'overdue', 'far'],
  f: ['postponed'],
  g: ['handed back', 'behind handed back'],
};

const keyOf = (state: string) => Object.entries(LANES).find(([, all]) => all.includes(state))![0];

/** Leaves one message in each state of a queue. Its payload and a header name the state. */
export async function recordEveryState(stage: Stage, queue: Queue): Promise<void> {
  const app = await stage.open();
  const send = (state: string, options?: object) =>
    app.send(
      queue,
      { state },
      {
        headers: { trace: state },
        ...(queue.on === 'stream' && { key: keyOf(state) }),
        ...(queue.on === 'delayed' && { id: state }),
        ...options,
      },
    );
  const followers = queue.options.ordered
    ? Object.values(LANES).flatMap((lane) => lane.filter((state) => state.startsWith('behind')))
    : [];

  /** Gives the worker that holds the message after this many others died with it. */
  async function holdAfter(deaths: number, state: string) {
    await send(state);
    for (let death = 0; death < deaths; death++) await (await stage.hold(queue)).kill();
    return stage.hold(queue);
  }

  const first = await stage.work(
    queue,
    ({ state }) => {
      if (state === 'dead') throw failure('the database is down');
      if (state === 'redriven') refuse();
    },
    { attempts: 2, backoff: 0 },
  );
  await send('done');
  await send('dead');
  await app.untilStats(queue, { dead: 1 });
  await send('redriven', { ttl: SOON });
  await app.untilStats(queue, { dead: 2 });
  await first.close();

  // These live until the end, or later workers would take their messages over.
  const holders = [
    await holdAfter(3, 'on trial'),
    await holdAfter(1, 'redelivered'),
    await holdAfter(0, 'held'),
  ];
  const doomed = await holdAfter(0, 'rescued');

  const second = await stage.work(
    queue,
    ({ state }) => {
      if (state === 'retrying') throw failure('not yet');
      if (state === 'postponed') throw new mq.PostponeError(SOON);
      return new Promise(() => {});
    },
    { backoff: () => SOON },
  );
  await send('retrying');
  await send('postponed');
  await app.untilStats(queue, { active: 4, retrying: 2, dead: 2 });
  // In one batch, so that the worker reads the followers before it is stuck.
  await Promise.all(['handed back', ...followers].map((state) => send(state)));
  await app.untilStats(queue, { waiting: followers.length, active: 5, retrying: 2, dead: 2 });
  await second.close();

  // The holders rescue its message, and have no slot to run it.
  await doomed.kill();
  await until(async () => (await app.admin.stats(queue.target)).active === 3);
  await Promise.all(holders.map((holder) => holder.kill()));

  const letters = await app.admin.deadLetters<any>(queue.target);
  const { id } = letters.find(({ payload }) => payload.state === 'redriven')!;
  await app.admin.redrive(queue.target, [id]);
  await send('waiting', { ttl: FAR });
  await send('expired', { ttl: 1 });
  await send('overdue', { delay: SOON });
  await send('far', { delay: FAR });
  await app.close();
}
