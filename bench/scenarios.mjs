import { setTimeout as sleep } from 'node:timers/promises';

// A scenario runs once per contender and round, and gives figures by name. Slower contenders get
// fewer messages, so that each run takes a few seconds.

/** Fills a queue in one process and drains it in another. */
async function fillAndDrain(rig, setup) {
  const [cpuBefore, memoryBefore] = [await rig.cpuSeconds(), await rig.info('used_memory')];
  const sent = await rig.run('send', setup);
  const memory = (await rig.info('used_memory')) - memoryBefore;
  const drained = await rig.run('drain', setup);
  return {
    send: sent.rate,
    drain: drained.rate,
    megabytes: drained.megabytes,
    redisCpu: (((await rig.cpuSeconds()) - cpuBefore) / setup.count) * 1e6,
    redisMemory: memory / setup.count,
  };
}

async function share(rig, setup) {
  await rig.run('send', setup);
  const workers = await Promise.all(Array.from({ length: setup.workers }, () => rig.serve(setup)));
  const deadline = Date.now() + 60_000;
  let reports = [];
  while (reports.reduce((sum, report) => sum + report.handled, 0) < setup.count) {
    if (Date.now() > deadline) throw new Error('The workers did not handle every message.');
    await sleep(200);
    reports = await Promise.all(workers.map((worker) => worker.status()));
  }
  await Promise.all(workers.map((worker) => worker.stop()));
  const span =
    Math.max(...reports.map(({ to }) => to)) - Math.min(...reports.map(({ from }) => from));
  return { drain: (setup.count / span) * 1_000 };
}

async function idle(rig, setup) {
  const seconds = 10;
  const clientsBefore = await rig.info('connected_clients');
  const worker = await rig.serve(setup);
  await sleep(2_000);
  const read = async () => [
    await rig.info('total_commands_processed'),
    await rig.cpuSeconds(),
    (await worker.status()).cpu,
  ];
  const before = await read();
  await sleep(seconds * 1_000);
  const [commands, redisCpu, workerCpu] = (await read()).map(
    (value, index) => (value - before[index]) / seconds,
  );
  const connections = (await rig.info('connected_clients')) - clientsBefore;
  await worker.stop();
  return { connections, commands, redisCpu: redisCpu * 100, workerCpu: workerCpu * 100 };
}

const inRole = (role) => (rig, setup) => rig.run(role, setup);
const wide = { concurrency: 100 };
const backlog = (kind, library) => ({
  run: fillAndDrain,
  setup: { ...wide, kind },
  counts: { library },
});

const keyedJobs = (keys, library) => ({
  run: fillAndDrain,
  setup: { ...wide, kind: 'job', keys },
  counts: { library },
});

export const scenarios = {
  stream: {
    run: fillAndDrain,
    setup: wide,
    counts: { library: 500_000, bullmq: 50_000, bee: 50_000, ceiling: 500_000 },
  },
  serial: {
    run: fillAndDrain,
    setup: { concurrency: 1 },
    counts: { library: 500_000, bullmq: 20_000, bee: 20_000 },
  },
  list: backlog('list', 500_000),
  latency: {
    run: inRole('latency'),
    setup: { concurrency: 1 },
    counts: { library: 6_000, bullmq: 6_000, bee: 6_000 },
  },
  pubsub: {
    run: inRole('broadcast'),
    setup: { ...wide, kind: 'channel' },
    counts: { library: 300_000, nest: 100_000 },
  },
  oneSender: {
    run: inRole('send'),
    setup: { callers: 1 },
    counts: { library: 20_000, bullmq: 20_000, bee: 20_000 },
  },
  slowHandler: {
    run: fillAndDrain,
    setup: { ...wide, work: 5 },
    counts: { library: 40_000, bullmq: 30_000, bee: 30_000 },
  },
  remote: {
    run: fillAndDrain,
    setup: { ...wide, isRemote: true },
    counts: { library: 150_000, bullmq: 20_000, bee: 20_000 },
  },
  large: {
    run: fillAndDrain,
    setup: { ...wide, bytes: 10_000 },
    counts: { library: 30_000, bullmq: 10_000, bee: 10_000 },
  },
  ordered: { run: fillAndDrain, setup: { ...wide, keys: 1_000 }, counts: { library: 100_000 } },
  hotKey: { run: fillAndDrain, setup: { ...wide, keys: 1 }, counts: { library: 10_000 } },
  batch: {
    run: fillAndDrain,
    setup: { concurrency: 1, batch: { size: 100 } },
    counts: { library: 500_000 },
  },
  oneWorker: {
    run: share,
    setup: { concurrency: 20, work: 5, workers: 1 },
    counts: { library: 10_000, bullmq: 10_000 },
  },
  twoWorkers: {
    run: share,
    setup: { concurrency: 20, work: 5, workers: 2 },
    counts: { library: 20_000, bullmq: 20_000 },
  },
  waitingFew: backlog('stream', 100_000),
  waitingMany: backlog('stream', 1_000_000),
  scheduledFew: backlog('delayed', 100_000),
  scheduledMany: backlog('delayed', 1_000_000),
  jobs: {
    run: fillAndDrain,
    setup: { ...wide, kind: 'job' },
    counts: { library: 100_000, bullmq: 100_000 },
  },
  jobsMany: backlog('job', 1_000_000),
  tenKeys: keyedJobs(10, 100_000),
  thousandKeys: keyedJobs(1_000, 100_000),
  tenKeysMany: keyedJobs(10, 1_000_000),
  millionKeys: keyedJobs(1_000_000, 1_000_000),
  idle: { run: idle, setup: { concurrency: 1, handlers: 200 }, counts: { library: 0, bullmq: 0 } },
};
