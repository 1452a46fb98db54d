import Queue from 'bee-queue';

function open({ port, queue }, isWorker) {
  const quiet = { getEvents: false, sendEvents: false, storeJobs: false };
  return new Queue(queue, {
    redis: { host: '127.0.0.1', port },
    isWorker,
    removeOnSuccess: true,
    ...quiet,
  }).ready();
}

export async function producer(setup) {
  const queue = await open(setup, false);
  return {
    send: (message) => queue.createJob(message).save(),
    sendMany: (messages) => queue.saveAll(messages.map((message) => queue.createJob(message))),
    close: () => queue.close(),
  };
}

export const countUnacknowledged = (redis, { queue }) => redis.llen(`bq:${queue}:active`);

export async function consumer(setup, handle) {
  const queue = await open(setup, true);
  queue.process(setup.concurrency, async (job) => handle(job.data));
  return { close: () => queue.close() };
}
