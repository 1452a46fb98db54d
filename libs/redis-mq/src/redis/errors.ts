import { reasonOf } from '../support/reason.js';

/** Redis answered with an error. */
export class RedisReplyError extends Error {
  override name: string = 'RedisReplyError';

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

/** The connection gave no answer. */
export class ConnectionError extends Error {
  override name: string = 'ConnectionError';

  /** @param sent Whether the command may have reached Redis. */
  constructor(
    message: string,
    readonly sent: boolean,
  ) {
    super(message);
  }
}

/** The server answers, but takes no writes until it has its replicas or its disk back. */
export const WRITE_OUTAGE = /^(NOREPLICAS|MISCONF)$/;
const TRANSIENT = /^(LOADING|BUSY|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|UNBLOCKED)$/;

/** Classifies an ioredis error, and drops the command attached to it, which holds payloads. */
export function toRedisError(error: unknown): RedisReplyError | ConnectionError {
  const { name } = error as Error;
  // A failed connect to a name with two addresses is an AggregateError, with no message.
  const message = reasonOf(error);
  if (message.startsWith('ERR max number of clients')) return new ConnectionError(message, false);
  if (message === 'ERR Protocol error: invalid bulk length')
    return new RedisReplyError("ERR A value is larger than the server's proto-max-bulk-len");
  if (name === 'ReplyError') {
    // Redis names the script's SHA and then the line. Valkey 9.1 names only the line.
    const [reply, place] = message.split(/ script: (?=\w{40}|on @)/);
    return new RedisReplyError(reply!, place !== undefined);
  }
  if (message.startsWith('Too many Cluster redirections')) {
    return new RedisReplyError('TRYAGAIN The Cluster is moving the slot of this key or is down');
  }
  const wasCut = name === 'MaxRetriesPerRequestError';
  return new ConnectionError(wasCut ? 'The connection to Redis was lost' : message, true);
}

/** Whether the same command can succeed later with no intervention. */
export function isTransient(error: unknown): boolean {
  return (
    error instanceof ConnectionError ||
    (error instanceof RedisReplyError &&
      (TRANSIENT.test(error.code) || WRITE_OUTAGE.test(error.code)))
  );
}

/** Whether a command that failed may have taken effect all the same. */
export function mayHaveRun(error: unknown): boolean {
  return error instanceof ConnectionError
    ? error.sent
    : error instanceof RedisReplyError && error.isMidScript;
}

/** Whether an ACL forbids the command, or the server does not have it. */
export function isCommandRefused(error: unknown): error is RedisReplyError {
  return (
    isReplyError(error, 'NOPERM', 'ERR') &&
    /^NOPERM .*\bcommand\b|^ERR unknown (sub)?command/.test(error.message)
  );
}

/** Whether EVAL or EVALSHA is forbidden, or was renamed away. */
export function areScriptsOff(error: unknown): error is RedisReplyError {
  return isCommandRefused(error) && /['`]eval(sha)?['`]/i.test(error.message);
}

export function isReplyError(error: unknown, ...codes: string[]): error is RedisReplyError {
  return error instanceof RedisReplyError && codes.includes(error.code);
}
