// One contender in one role, in a process of its own. It reports to its parent and exits.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { median, percentile } from './statistics.mjs';

const MODULES = {
  library: './contenders/library.mjs',
  ceiling: './contenders/ceiling.mjs',
  nest: './contenders/nest-transport.mjs',
  bullmq: './peers/bullmq.mjs',
  bee: './peers/bee-queue.mjs',
};

const setup = JSON.parse(process.argv[2]);
const { producer, consumer } = await import(MODULES[setup.contender]);
const { count, bytes = 100, callers = 100 } = setup;

/** Numbers start here, so that every message has the same length. */
const FIRST = 1_000_000;
const padding = 'x'.repeat(bytes - JSON.stringify({ n: FIRST, padding: '' }).length);
const message = (index) => ({ n: FIRST + index, padding });
const perSecond = (messages, since) => (messages / (performance.now() - since)) * 1_000;

async function sendAll(send) {
  let next = 0;
  const caller = async () => {
    while (next < count) await send(message(next++));
  };
  await Promise.all(Array.from({ length: callers }, caller));
}

/** Counts each message once, and fails the run on a repeat or an unknown one. */
function tally() {
  const seen = new Uint8Array(count);
  const state = { handled: 0, firstAt: 0, lastAt: 0 };
  state.complete = new Promise((resolve) => {
    state.count = ({ n }) => {
      if (seen[n - FIRST]++ !== 0) {
        console.error(`Message ${n} came twice, or was never sent.`);
        process.exit(1);
      }
      if (state.handled++ === 0) state.firstAt = performance.now();
      if (state.handled === count) resolve();
    };
  });
  return state;
}

const roles = {
  async send() {
    const { send, close } = await producer(setup);
    const since = performance.now();
    await sendAll(send);
    const rate = perSecond(count, since);
    await close();
    return { rate };
  },

  async drain() {
    const messages = tally();
    const finish =
      setup.kind === 'job'
        ? (payload) => (messages.count(payload), { n: payload.n })
        : messages.count;
    const handle = setup.work ? (payload) => sleep(setup.work).then(() => finish(payload)) : finish;
    const { close } = await consumer(setup, handle);
    await messages.complete;
    const rate = perSecond(count - 1, messages.firstAt);
    await close();
    return { rate, megabytes: process.resourceUsage().maxRSS / 1024 };
  },

  /** Runs until the parent says stop. One of several workers, or one with nothing to do. */
  async serve() {
    const messages = tally();
    const handle = async (payload) => {
      await sleep(setup.work);
      messages.count(payload);
      messages.lastAt = performance.now();
    };
    const { close } = await consumer(setup, handle);
    const answer = (question) => {
      const { user, system } = process.cpuUsage();
      const [from, to] = [messages.firstAt, messages.lastAt].map(
        (at) => performance.timeOrigin + at,
      );
      if (question === 'status')
        process.send({ handled: messages.handled, from, to, cpu: (user + system) / 1e6 });
    };
    process.on('message', answer).send('ready');
    while ((await once(process, 'message'))[0] !== 'stop');
    await close();
    return {};
  },

  async latency() {
    let arrive;
    const worker = await consumer(setup, () => arrive(performance.now()));
    const { send, close } = await producer(setup);
    const samples = [];
    for (let index = 0; index < count; index++) {
      await sleep(2);
      const arrival = new Promise((resolve) => (arrive = resolve));
      const sentAt = performance.now();
      await send(message(index));
      samples.push((await arrival) - sentAt);
    }
    await Promise.all([close(), worker.close()]);
    // The first half is spent waiting for the compiler.
    const warm = samples.slice(count / 2);
    return { median: median(warm), p99: percentile(warm, 0.99) };
  },

  async broadcast() {
    const messages = tally();
    const subscriber = await consumer(setup, messages.count);
    const { send, close } = await producer(setup);
    // Nest's transport reports that it listens before Redis has confirmed the subscription.
    await sleep(100);
    const since = performance.now();
    await Promise.all([sendAll(send), messages.complete]);
    const rate = perSecond(count, since);
    await Promise.all([close(), subscriber.close()]);
    return { rate };
  },
};

process.send(await roles[setup.role](), () => process.exit());
