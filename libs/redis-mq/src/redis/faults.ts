import { reasonOf } from '../message/reason.js';

/** Redis answered with an error. */
export class RedisRefusal extends Error {
  override name: string = 'RedisRefusal';

  /** @param isMidScript Whether a script had begun. What it did until then stands. */
  constructor(
    message: string,
    readonly isMidScript: boolean = false,
  ) {
    super(message);
  }

  /** The first word of the reply, such as `WRONGTYPE`. */
  get code(): string {
    return this.message.split(' ', 1)[0]!;
  }
}

/** The link gave no answer. */
export class LinkFailure extends Error {
  override name: string = 'LinkFailure';

  /** @param sent Whether the command may have reached Redis. */
  constructor(
    message: string,
    readonly sent: boolean,
  ) {
    super(message);
  }
}

const PASSING = /^(LOADING|BUSY|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|UNBLOCKED)$/;

/** Sorts an ioredis error, and leaves behind the command it holds, with its payloads. */
export function toFault(error: unknown): RedisRefusal | LinkFailure {
  const { name } = error as Error;
  // A failed connect to a name with two addresses is an AggregateError, with no message.
  const message = reasonOf(error);
  if (message.startsWith('ERR max number of clients')) return new LinkFailure(message, false);
  if (name === 'ReplyError') {
    const [reply, place] = message.split(/ script: (?=\w{40})/);
    return new RedisRefusal(reply!, place !== undefined);
  }
  if (message.startsWith('Too many Cluster redirections')) {
    return new RedisRefusal('TRYAGAIN The Cluster is moving the slot of this key or is down');
  }
  const wasCut = name === 'MaxRetriesPerRequestError';
  return new LinkFailure(wasCut ? 'The connection to Redis was lost' : message, true);
}

/** Whether the same command can succeed later with nobody mending anything. */
export function isPassing(error: unknown): boolean {
  return (
    error instanceof LinkFailure || (error instanceof RedisRefusal && PASSING.test(error.code))
  );
}

/** Whether a command that failed may have taken effect all the same. */
export function mayHaveRun(error: unknown): boolean {
  return error instanceof LinkFailure
    ? error.sent
    : error instanceof RedisRefusal && error.isMidScript;
}

export function isRefusal(error: unknown, ...codes: string[]): error is RedisRefusal {
  return error instanceof RedisRefusal && codes.includes(error.code);
}

/** Milliseconds before another try: quick at first, then slow enough to be no load. */
export function retryDelay(failures: number): number {
  return Math.min(25 * 2 ** failures, 400);
}
