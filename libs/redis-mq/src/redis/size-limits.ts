import type { Redis } from 'ioredis';
import { monotonicTime } from '../support/real-time.js';
import { toRedisError } from './errors.js';

type Argument = string | number | Buffer;

const MIB = 1024 * 1024;
/** A script must lose its reply on this many connections in a row, for its size to be suspected. */
const SUSPICIOUS_LOSSES = 3;
const PROBED_REPLIES = { least: 32 * 1024, most: 32 * MIB };
const PROBE_INTERVAL = 60_000;

/**
 * The sizes at which a server closes a connection, which it may do with no word why. CONFIG is often forbidden,
 * so they are found by trial, on a connection that nothing else depends on.
 */
export class SizeLimits {
  /** The longest argument that is known to pass. No server can be set below this. */
  request = 1_000_000;
  /** The longest reply that passes, once there is known to be a limit. */
  reply: number | undefined;
  private readonly losses = new Map<string, { count: number; connection: number }>();
  private probedAt = -Infinity;

  /** @param key Any key, since some servers run no script without one. */
  constructor(
    private readonly open: () => Promise<Redis>,
    private readonly key: string,
  ) {}

  /** Says why the server would refuse an argument of this size, if it would. */
  async refusalOf(size: number): Promise<string | undefined> {
    const sending = (bytes: number): Argument[] => ['return 1', 1, this.key, Buffer.alloc(bytes)];
    if (size <= this.request) return undefined;
    for (const bytes of [Math.ceil(size / MIB) * MIB, size]) {
      const isRefused = await this.isRefused(sending, bytes).catch(() => undefined);
      if (isRefused) continue;
      if (isRefused === false) this.request = Math.max(this.request, bytes);
      return undefined;
    }
    return `${size} bytes are more than Redis takes. Raise its proto-max-bulk-len and client-query-buffer-limit`;
  }

  noteReply(call: string): void {
    this.losses.delete(call);
  }

  get isAnyLost(): boolean {
    return this.losses.size > 0;
  }

  /** Looks for a limit on replies if one call keeps losing its own. */
  async noteLoss(call: string, connection: number): Promise<void> {
    const earlier = this.losses.get(call);
    const count = (earlier?.count ?? 0) + Number(earlier?.connection !== connection);
    if (this.losses.set(call, { count, connection }).size > 1_000) this.losses.clear();
    if (count < SUSPICIOUS_LOSSES || monotonicTime() - this.probedAt < PROBE_INTERVAL) return;
    this.probedAt = monotonicTime();
    await this.findReplyLimit().catch(() => (this.probedAt = -Infinity));
  }

  private async findReplyLimit(): Promise<void> {
    const asking = (bytes: number): Argument[] => [
      "return string.rep('x', ARGV[1])",
      1,
      this.key,
      bytes,
    ];
    let [passes, fails] = [0, PROBED_REPLIES.least];
    while (!(await this.isRefused(asking, fails))) {
      if (fails >= PROBED_REPLIES.most) return;
      [passes, fails] = [fails, 2 * fails];
    }
    for (let step = 0; step < 3; step++) {
      const middle = (passes + fails) / 2;
      if (await this.isRefused(asking, middle)) fails = middle;
      else passes = middle;
    }
    this.reply = passes || undefined;
  }

  /** A connection can be lost for any reason, so it takes two losses, around a small call that passes. Throws if it cannot tell. */
  private async isRefused(call: (bytes: number) => Argument[], bytes: number): Promise<boolean> {
    if (await this.isAnswered(call(bytes))) return false;
    if (!(await this.isAnswered(call(1)))) throw new Error('Redis answers nothing');
    return !(await this.isAnswered(call(bytes)));
  }

  private async isAnswered(args: Argument[]): Promise<boolean> {
    const redis = await this.open();
    let isSilent = false;
    redis.on('error', ({ message }: Error) => (isSilent ||= /timeout/i.test(message)));
    try {
      await redis.callBuffer('eval', args);
      return true;
    } catch (thrown) {
      const { name, message } = toRedisError(thrown);
      if (isSilent) throw thrown;
      return name !== 'ConnectionError' && !message.includes('Protocol error');
    } finally {
      redis.disconnect();
    }
  }
}
