import { ConfigurationError } from '../../message/errors.js';
import { hasEnded, type JobObserver, type JobStore, type StoredJob } from '../../queues/job/job.js';
import { nextImmediate } from '../../support/real-time.js';
import type { MemoryJob } from './memory-jobs.js';
import type { MemoryStore } from './memory-store.js';

/** One app's view of the jobs of a kit. */
export class MemoryJobStore implements JobStore {
  private readonly observers = new Set<JobObserver>();
  private isClosing = false;

  constructor(private readonly store: MemoryStore) {}

  async get(name: string, id: string): Promise<StoredJob | undefined> {
    const job = this.store.open('job', name).find(id);
    return job && snapshotOf(job);
  }

  async list(
    name: string,
    { state, limit, cursor }: Parameters<JobStore['list']>[1],
  ): ReturnType<JobStore['list']> {
    const [itsState, ...after] = (cursor ?? `${state} -Infinity 0`).split(' ');
    if (itsState !== state || after.length !== 2)
      throw new ConfigurationError(
        `Listing "${name}": "cursor" is not from a page of ${state} jobs.`,
      );
    const rest = this.store
      .open('job', name)
      .all()
      .filter((job) => job.state === state && compare(placeOf(job), after.map(Number)) > 0)
      .sort((a, b) => compare(placeOf(a), placeOf(b)));
    return {
      jobs: rest.slice(0, limit).map(snapshotOf),
      cursor: rest[limit] && [state, ...placeOf(rest[limit - 1]!)].join(' '),
    };
  }

  async cancel(name: string, id: string, serial: string | undefined): Promise<boolean> {
    return this.store.open('job', name).cancel(id, serial);
  }

  async countByKey(name: string): Promise<Map<string, number>> {
    const byKey = new Map<string, number>();
    for (const { key, state } of this.store.open('job', name).all())
      if (key && state === 'waiting') byKey.set(key, (byKey.get(key) ?? 0) + 1);
    return byKey;
  }

  watch(name: string, id: string, observer: JobObserver): () => void {
    const { observers } = this;
    let watched: MemoryJob | undefined;
    const follow = (job: MemoryJob | undefined): void => {
      if (job !== watched) watched?.watchers.delete(follow);
      (watched = job)?.watchers.add(follow);
      const snapshot = job && snapshotOf(job);
      void Promise.resolve().then(() => observers.has(observer) && observer.next(snapshot));
    };
    follow(this.store.open('job', name).find(id));
    observers.add(observer);
    observer.started();
    if (this.isClosing) void this.endWatches();
    return () => void (observers.delete(observer), watched?.watchers.delete(follow));
  }

  async endWatches(): Promise<void> {
    this.isClosing = true;
    if (this.observers.size > 0) await nextImmediate();
    for (const observer of this.observers) observer.closed();
  }
}

/** The payload is copied, so that a caller which changes its bytes changes nothing that is stored. */
function snapshotOf(job: MemoryJob): StoredJob {
  return {
    ...job,
    content: job.isPayloadDropped ? undefined : Buffer.from(job.content as Buffer),
    attempts: job.attempts + Number(job.state === 'active'),
    dueAt: job.state === 'retrying' ? job.retryAt : job.dueAt,
  };
}

function placeOf(job: MemoryJob): number[] {
  if (hasEnded(job)) return [-job.endedAt!, -job.serial];
  if (job.state === 'scheduled') return [job.dueAt!, job.serial];
  if (job.state === 'retrying') return [job.retryAt!, job.serial];
  return [job.state === 'waiting' ? (job.priority ?? 0) : 0, job.serial];
}

function compare(a: number[], b: number[]): number {
  return a[0]! - b[0]! || a[1]! - b[1]!;
}
