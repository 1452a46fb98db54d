import { afterEach } from '@jest/globals';
import { spawnWorker, type Worker, type WorkerHandler } from './worker.js';

/** Gives a function that starts worker processes on `redis`. They are killed after each test. */
export function useWorkers(redis: { url: string }) {
  const workers: Worker[] = [];
  afterEach(() => Promise.all(workers.splice(0).map((worker) => worker.kill())));
  return async (...handlers: WorkerHandler[]) => {
    const worker = spawnWorker({ options: { connection: redis.url }, handlers });
    workers.push(worker);
    await worker.ready();
    return worker;
  };
}

export const ascending = (numbers: number[]) => numbers.toSorted((a, b) => a - b);
