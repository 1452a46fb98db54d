import type { Connections } from '../redis/connections.js';
import { monotonicTime, wallTime } from '../support/real-time.js';
import type { QueueAddress } from './ledger/queue.js';
import { recordQueue } from './lua.generated.js';

/** Apps that make up a queue name for each user must not grow it for ever. */
const MOST_QUEUES = 10_000;
const REFRESH_INTERVAL = 60_000;

/** All queues, those that have had a handler, or those that have had a decorated one. */
export type Listing = keyof typeof LEAST_SCORES;

/** A queue that was only sent to has the time of that as its score. */
const LEAST_SCORES = { all: '-inf', handled: '9e15', declared: '+inf' };

/**
 * A sorted set of the queues in use, so that the admin finds them without scanning keys.
 * No message depends on it, so a failure to write it, as under a narrow ACL, is ignored.
 */
export class Catalog {
  private readonly key: string;
  private readonly recent = new Set<string>();
  private recentSince = 0;

  /** @param sweepQueue Clears what an empty, unused queue has left, and gives whether nothing remains. */
  constructor(
    private readonly connections: Connections,
    private readonly sweepQueue: (address: QueueAddress) => Promise<boolean>,
  ) {
    this.key = connections.key('mq:queues');
  }

  /** A queue with a handler is the last to be forgotten. */
  recordHandler(address: QueueAddress, isDeclared: boolean): void {
    void this.record(address, LEAST_SCORES[isDeclared ? 'declared' : 'handled']);
  }

  recordSend(kind: QueueAddress['kind'], name: string): void {
    const now = monotonicTime();
    if (now - this.recentSince > REFRESH_INTERVAL || this.recent.size >= MOST_QUEUES) {
      this.recent.clear();
      this.recentSince = now;
    }
    if (this.recent.has(kind + name)) return;
    this.recent.add(kind + name);
    void this.record({ kind, name }, wallTime());
  }

  async list(which: Listing = 'all'): Promise<QueueAddress[]> {
    const range = [this.key, LEAST_SCORES[which], '+inf', 'BYSCORE'];
    return (await this.connections.main.call<Buffer[]>('zrange', range)).map(addressOf);
  }

  async forget(addresses: QueueAddress[]): Promise<void> {
    for (const { kind, name } of addresses) this.recent.delete(kind + name);
    await this.connections.main
      .call('zrem', [this.key, ...addresses.map(memberOf)])
      .catch(() => {});
  }

  /** Forgets a queue if nothing remains of it. Never rejects. */
  async sweep(address: QueueAddress): Promise<void> {
    const { main } = this.connections;
    const member = memberOf(address);
    try {
      if (!(await this.sweepQueue(address))) return;
      const score = await main.call<Buffer | null>('zscore', [this.key, member]);
      await main.call('zrem', [this.key, member]);
      this.recent.delete(address.kind + address.name);
      // It may have come back into use just before it was removed.
      if (score && !(await this.sweepQueue(address))) await this.record(address, score.toString());
    } catch {
      // A later sweep finds it again.
    }
  }

  /** Recording a new queue sweeps a few others, so that abandoned ones cannot pile up. */
  private async record(address: QueueAddress, score: number | string): Promise<void> {
    // EVAL and not EVALSHA, to need one round trip: nobody waits for it, and the process may be about to close.
    const args = [recordQueue.source, 1, this.key, memberOf(address), score, MOST_QUEUES];
    const others = await this.connections.main.call<Buffer[]>('eval', args).catch(() => []);
    for (const other of others) await this.sweep(addressOf(other));
  }
}

function memberOf({ kind, name, group }: QueueAddress): string {
  return JSON.stringify(group === undefined ? [kind, name] : [kind, name, group]);
}

function addressOf(member: Buffer): QueueAddress {
  const [kind, name, group] = JSON.parse(member.toString()) as [
    QueueAddress['kind'],
    string,
    string?,
  ];
  return { kind, name, group };
}
