import { wallTime } from '../support/real-time.js';
import type { Connections } from '../redis/connections.js';
import { Script } from '../redis/script.js';
import type { QueueAddress } from './ledger/queue.js';
import { recordQueue } from './lua.generated.js';

const script = Script.of(recordQueue);

/** Apps that make up a queue name for each user must not grow it for ever. */
const MOST_QUEUES = 10_000;
const REFRESH_INTERVAL = 60_000;

/**
 * A sorted set of the queues in use, so that the admin finds them without scanning keys.
 * No message depends on it, so a failure to write it, as under a narrow ACL, is ignored.
 */
export class Catalog {
  private readonly key: string;
  private readonly recent = new Set<string>();
  private recentSince = 0;

  constructor(private readonly connections: Connections) {
    this.key = connections.key('mq:queues');
  }

  /** A queue with a handler is the last to be forgotten. */
  recordHandler(address: QueueAddress): void {
    this.record(memberOf(address), '+inf');
  }

  recordSend(kind: QueueAddress['kind'], name: string): void {
    const now = wallTime();
    if (now - this.recentSince > REFRESH_INTERVAL || this.recent.size >= MOST_QUEUES) {
      this.recent.clear();
      this.recentSince = now;
    }
    if (this.recent.has(kind + name)) return;
    this.recent.add(kind + name);
    this.record(memberOf({ kind, name }), now);
  }

  async list({ withHandler = false } = {}): Promise<QueueAddress[]> {
    const range = [this.key, withHandler ? '+inf' : '-inf', '+inf', 'BYSCORE'];
    const members = await this.connections.main.call<Buffer[]>('zrange', range);
    return members.map((member) => {
      const [kind, name, group] = JSON.parse(member.toString()) as [
        QueueAddress['kind'],
        string,
        string?,
      ];
      return { kind, name, group };
    });
  }

  private record(member: string, score: number | string): void {
    // By its text, in one trip: nobody waits for it, and the process may be about to close.
    this.connections.main
      .call('eval', [script.source, 1, this.key, member, score, MOST_QUEUES])
      .catch(() => {});
  }
}

function memberOf({ kind, name, group }: QueueAddress): string {
  return JSON.stringify(group === undefined ? [kind, name] : [kind, name, group]);
}
