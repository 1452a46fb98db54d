import type { Subscription } from '../../engine/consumer/subscription.js';
import { DurableDriver, type Services } from '../../engine/driver.js';
import { deadNames, idInToken } from '../../engine/ledger/dead-names.js';
import {
  deliveryAt,
  type Fetcher,
  fetchFromLedger,
  type FetchResult,
  type LedgerDelivery,
} from '../../engine/ledger/fetcher.js';
import type { Structure } from '../../engine/ledger/ledger.js';
import type { Room } from '../../engine/producer/send-buffer.js';
import type { Retention } from '../../message/contract.js';
import type { Bytes, Content } from '../../message/message.js';
import { runInSteps } from '../../redis/queue-key.js';
import type { Argument } from '../../redis/shared-connection.js';
import { waitForEntry } from '../../redis/waiter.js';
import type { OutgoingJob } from './job-format.js';
import type { JobHandlerOptions } from './job-options.js';
import { inspector, structure, target, trim } from './lua.generated.js';
import { RedisJobStore } from './redis-job-store.js';

type Fetched = [jobs: (Content | null)[], expired: number, nextIn?: number, lastBellEntry?: Buffer];

const jobStructure: Structure = {
  redisType: 'hash',
  parts: { structure, inspector, target },
  telltaleKeys: ['waiting', 'facts', 'recurrences'],
  segments: { completed: ['completed'], cancelled: ['cancelled'], expired: ['expired'] },
  idOf: idInToken,
  deadNames,
};

/**
 * Jobs. A worker fetches only for its free slots, so that a fetch is the start of a job: what Redis
 * decides about priorities, turns, limits and cancellation then holds exactly.
 */
export class JobDriver extends DurableDriver {
  readonly store: RedisJobStore;

  constructor(services: Services) {
    super(services, 'job', jobStructure, {
      command: commandOf,
      ownSchedule: { idOf: ({ jobId }: OutgoingJob) => jobId },
      setting: (batch) =>
        settingOf(
          batch
            .map(({ message }): OutgoingJob => message)
            .findLast(({ retention }) => retention !== undefined)?.retention,
        ),
    });
    this.store = new RedisJobStore(services, (name) => this.ledger(name));
  }

  override rateLimiter(): undefined {
    return undefined;
  }

  override async dropHistory(name: string): Promise<Room> {
    return (await runInSteps(() => this.ledger(name).run(trim))) > 0 ? 'made' : 'none';
  }

  protected fetchers(
    { settings, contracts }: Subscription<JobHandlerOptions>,
    name: string,
  ): Fetcher[] {
    const ledger = this.ledger(name);
    const { rateLimit, globalConcurrency, perKey } = settings;
    const limits = JSON.stringify({ rateLimit, globalConcurrency, perKey });
    const isExclusive = (globalConcurrency ?? perKey?.concurrency) !== undefined;
    const retention = settingOf(contracts[0].retention);

    async function fetch(worker: string, count: number): Promise<FetchResult> {
      const [result, fresh, hasMore] = await fetchFromLedger<Fetched>(ledger, worker, [
        count,
        limits,
      ]);
      if (!fresh) return { ...result, wait: result.wait ?? result.dueIn };
      const [jobs, expired, nextIn = -1, lastBellEntry] = fresh;
      for (let at = 0; at < jobs.length; at += 3)
        result.deliveries.push(deliveryAt(ledger, jobs, at, 'new'));
      result.deliveries.forEach(unpackExtras);
      if (result.dueIn < 0 || (nextIn >= 0 && nextIn < result.dueIn)) result.dueIn = nextIn;
      if (!hasMore) result.wait = waitForEntry(ledger.keyOf('bell'), lastBellEntry!);
      return { ...result, expired };
    }

    async function tidy(): Promise<number> {
      await runInSteps(() => ledger.run(trim, [retention, JSON.stringify(perKey ?? {})]));
      return 0;
    }
    return [{ ledger, fetch, tidy, isExclusive, startsMessages: true }];
  }
}

function settingOf(retention: Retention | undefined): string {
  return retention === undefined ? '' : JSON.stringify(retention);
}

function commandOf(job: OutgoingJob): Argument[] {
  const { jobId: id, ifPending, priority, key, ttl, due, content } = job;
  const isPlain = (id ?? priority ?? key ?? ttl ?? due) === undefined;
  const options = isPlain ? '{}' : JSON.stringify({ id, ifPending, priority, key, ttl, ...due });
  return ['JOB', options, content as Bytes];
}

/** Redis sends a list in place of the payload of a job that has progress, is exclusive or is of a schedule. */
function unpackExtras(delivery: LedgerDelivery): void {
  if (!Array.isArray(delivery.content)) return;
  const [content, progress, facts] = delivery.content;
  const { exclusive, schedule, dueAt } = JSON.parse(String(facts)) as Record<string, unknown>;
  Object.assign(delivery, {
    content,
    progress: String(progress) || undefined,
    isExclusive: exclusive,
    occurrence: schedule && { schedule, dueAt },
  });
}
