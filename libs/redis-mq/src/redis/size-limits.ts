import type { Redis } from 'ioredis';
import { monotonicTime } from '../support/real-time.js';
import { isReplyError, toRedisError } from './errors.js';

/** No server can be set to refuse an argument of this size. */
export const SAFE_ARGUMENT_SIZE = 1_000_000;
/** No reply of the library's comes near a limit above this. */
const LARGEST_REPLY = 32 * 1024 * 1024;
/** An operator may raise a limit or allow CONFIG GET at any time, so the server is asked again after this long. */
const ANSWER_LIFETIME = 5_000;
/** Where the server does not tell its limits, they are suspected once a call is lost on this many connections in a row. */
const SUSPICIOUS_LOSSES = 3;

const REQUEST_SETTINGS = ['proto-max-bulk-len', 'client-query-buffer-limit'];
const REPLY_SETTING = 'client-output-buffer-limit';

/** The sizes at which a server closes a connection. It is asked for them before a large request, and after a lost reply. */
export class SizeLimits {
  /** The longest reply that passes, once one has been lost to a limit. */
  reply: number | undefined;
  private request = Infinity;
  private answeredAt = -Infinity;
  private isConfigRefused = false;
  private readonly losses = new Map<string, Set<number>>();

  constructor(
    private readonly servers: () => Redis[],
    private readonly warn: (message: string) => void,
  ) {}

  get isAnyLost(): boolean {
    return this.losses.size > 0;
  }

  /** While this holds, the connection calls `ask` now and then, which also finds a limit that was raised. */
  get isReplyInDoubt(): boolean {
    return this.isAnyLost || this.reply !== undefined;
  }

  /** Says why the server would refuse an argument of this size, if that is known. */
  async refusalOf(size: number): Promise<string | undefined> {
    if (size <= SAFE_ARGUMENT_SIZE) return undefined;
    if (this.isAnswerOld) await this.ask();
    if (size <= this.request) return undefined;
    return `${size} bytes are more than Redis takes. Raise its ${REQUEST_SETTINGS.join(' and ')}`;
  }

  /** Names the settings that may have stopped an argument of this size, where the server does not tell them. */
  suspectsFor(size: number): string | undefined {
    if (this.isConfigRefused && size > SAFE_ARGUMENT_SIZE) return REQUEST_SETTINGS.join(' and ');
    return undefined;
  }

  noteReply(call: string): void {
    this.losses.delete(call);
  }

  /** @param connection Differs for each time that the client has connected. */
  noteLoss(call: string, connection: number): void {
    const connections = this.losses.get(call) ?? new Set();
    if (connections.has(connection) || connections.size === SUSPICIOUS_LOSSES) return;
    this.losses.set(call, connections.add(connection));
    if (connections.size < SUSPICIOUS_LOSSES || !this.isConfigRefused) return;
    this.warn(
      'Redis keeps closing the connection on the same call. If messages are large, raise its ' +
        `${REQUEST_SETTINGS.join(', ')} and ${REPLY_SETTING}, or allow CONFIG GET.`,
    );
  }

  /** Never rejects. */
  async ask(): Promise<void> {
    if (this.isConfigRefused && !this.isAnswerOld) return;
    try {
      const servers = await Promise.all(this.servers().map(readLimits));
      const reply = Math.min(...servers.map((each) => each.reply));
      this.request = Math.min(...servers.map((each) => each.request));
      // Redis counts its own buffers too.
      this.reply =
        this.isReplyInDoubt && reply <= LARGEST_REPLY ? Math.floor(reply * (7 / 8)) : undefined;
      this.answeredAt = monotonicTime();
      this.isConfigRefused = false;
      this.losses.clear();
    } catch (error) {
      this.isConfigRefused = isReplyError(toRedisError(error), 'NOPERM', 'ERR');
      if (this.isConfigRefused) this.answeredAt = monotonicTime();
    }
  }

  private get isAnswerOld(): boolean {
    return monotonicTime() - this.answeredAt > ANSWER_LIFETIME;
  }
}

async function readLimits(server: Redis): Promise<{ request: number; reply: number }> {
  const flat = (await server.config('GET', ...REQUEST_SETTINGS, REPLY_SETTING)) as string[];
  const valueOf = (setting: string): string => flat.find((_, at) => flat[at - 1] === setting) ?? '';
  const limitOf = (bytes: string | undefined): number => Number(bytes) || Infinity;
  return {
    request: Math.min(...REQUEST_SETTINGS.map(valueOf).map(limitOf)),
    reply: limitOf(/^normal (\d+)/.exec(valueOf(REPLY_SETTING))?.[1]),
  };
}
