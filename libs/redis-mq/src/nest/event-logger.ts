import { Logger } from '@nestjs/common';
import { causeOfError, errorForLog } from '../message/error-text.js';
import { InvalidPayloadError } from '../message/errors.js';
import type { DropReason, EventBus, HandlerIdentity, RedisMqEvent } from '../message/events.js';
import { printable } from '../support/printable.js';
import { setTimeout, clearTimeout } from '../support/real-time.js';
import { codeOf, reasonOf, textOf } from '../support/reason.js';

interface Line {
  level: 'log' | 'warn' | 'error';
  /** Lines with one topic and kind are logged once in a while, with a count of the rest. */
  topic: string;
  kind?: string;
  text: string;
  error?: Error;
  count?: number;
}

/** The lines of one kind that were held back. */
interface Repeats {
  count: number;
  last: Line;
}

const QUIET_PERIOD = 30_000;
/** Errors that share nothing must not flood the log, so a topic tells this many kinds apart in a period. */
const MOST_KINDS = 20;
const OTHER_KINDS = 'other kinds';
const LONGEST_LINE = 1_000;
const LONGEST_STACK = 16_000;

const DROP_CAUSES: Record<Exclude<DropReason, 'cancelled'>, string> = {
  failed: 'it failed, and this source has no retries',
  overflow: 'the buffer is full; raise "concurrency" or "buffer", or use a stream',
  shutdown: 'shutdown could not wait',
  trimmed: 'trimmed from the stream before it could be handled',
  expired: 'past the ttl',
  discarded: 'dead letters past "deadLetterRetention"',
  superseded: 'its id was sent again, so it does not run again',
};

/** Writes events to Nest's Logger: no payloads, no control characters, and no floods. */
export class EventLogger {
  private readonly logger = new Logger('RedisMq');
  private readonly quiet = new Map<
    string,
    { kinds: Map<string, Repeats>; timer: NodeJS.Timeout }
  >();
  private isDown = false;

  constructor(events: EventBus) {
    events.listen((event) => this.receive(event), { successes: false });
  }

  /** Lists the handlers that run, as Nest lists routes, so that a forgotten provider shows. */
  announce(handlers: readonly (HandlerIdentity & { summary: string | undefined })[]): void {
    for (const { handler, source, group, summary } of handlers) {
      const reads = `reads "${source}"${group ? ` in the group "${group}"` : ''}`;
      this.logger.log(printable(`${handler} ${summary ?? reads}`));
    }
    if (handlers.length === 0) this.logger.log('No handler runs in this process');
  }

  /** Logs the counts that are still held back. */
  flush(): void {
    for (const topic of this.quiet.keys()) this.release(topic);
  }

  private receive(event: RedisMqEvent): void {
    const line = this.describe(event);
    if (!line) return;
    const kinds = this.kindsOf(line.topic);
    const { kind = '' } = line;
    const key = kinds.has(kind) || kinds.size < MOST_KINDS ? kind : OTHER_KINDS;
    const repeats = kinds.get(key);
    kinds.set(key, { count: repeats ? repeats.count + (line.count ?? 1) : 0, last: line });
    if (!repeats) this.write(line);
  }

  /** The kinds that were logged in the topic's quiet period, which the first call starts. */
  private kindsOf(topic: string): Map<string, Repeats> {
    if (!this.quiet.has(topic)) {
      const timer = setTimeout(() => this.release(topic), QUIET_PERIOD).unref();
      this.quiet.set(topic, { kinds: new Map(), timer });
    }
    return this.quiet.get(topic)!.kinds;
  }

  private release(topic: string): void {
    const { kinds, timer } = this.quiet.get(topic)!;
    clearTimeout(timer);
    this.quiet.delete(topic);
    for (const [kind, { count, last }] of kinds) {
      const which = kind === OTHER_KINDS ? 'with other errors' : 'like this';
      if (count > 0)
        this.write({ ...last, text: `${count} more ${which}, the last: ${last.text}` });
    }
  }

  private write({ level, text, error }: Line): void {
    const message = printable(text.slice(0, LONGEST_LINE));
    if (level === 'error' && error) this.logger.error(message, framesOf(error));
    else this.logger[level](message);
  }

  private describe(event: RedisMqEvent): Line | undefined {
    const about = 'handler' in event ? `${event.handler} on "${event.source}"` : '';
    const topic = `${event.type} ${'handler' in event ? event.handler : ''}`;
    switch (event.type) {
      case 'retried': {
        const text = `${about}: message ${event.id} failed attempt ${event.attempt} and runs again in ${event.delay} ms. ${summarize(event.error)}`;
        return { level: 'warn', topic, kind: kindOf(event.error), text };
      }
      case 'dead-lettered': {
        const text = `${about}: message ${event.id} was dead-lettered at attempt ${event.attempt}. ${summarize(event.error)}`;
        return { level: 'error', topic, kind: kindOf(event.error), text, error: event.error };
      }
      case 'dropped': {
        const { reason, count, error } = event;
        if (reason === 'cancelled') return undefined;
        const text = `${about}: dropped ${messages(count)}: ${DROP_CAUSES[reason]}. ${error ? summarize(error) : ''}`;
        return {
          level: error ? 'error' : 'warn',
          topic: `${topic} ${reason}`,
          kind: error && kindOf(error),
          text: text.trim(),
          error,
          count,
        };
      }
      case 'skipped': {
        const { schedule, reason, count } = event;
        const cause =
          reason === 'missed' ? 'no worker was there in time' : 'the last run is unfinished';
        const text = `${about}: the schedule "${schedule}" skipped ${count === 1 ? '1 occurrence' : `${count} occurrences`}: ${cause}.`;
        return { level: 'warn', topic: `${topic} ${reason}`, text, count };
      }
      case 'recovered':
        return {
          level: 'warn',
          topic,
          text: `${about}: recovered ${messages(event.count)} from a dead worker.`,
        };
      case 'lease-lost':
        return {
          level: 'warn',
          topic,
          text: `${about}: lost the lease on ${messages(event.count)}.`,
        };
      case 'gap':
        return {
          level: 'warn',
          topic,
          text: `Subscribed again to ${event.subscriptions.join(', ')}. Messages published meanwhile were missed.`,
        };
      case 'fault':
        return {
          level: 'error',
          topic: `${topic}${event.subject}`,
          kind: kindOf(event.error),
          text: `${event.subject}: ${reasonOf(event.error)}`,
        };
      case 'warning':
        return { level: 'warn', topic: event.message, text: event.message };
      case 'connection':
        return this.describeConnection(event.state, event.error);
      case 'handled':
      case 'postponed':
        return undefined;
    }
  }

  private describeConnection(state: 'up' | 'down', error: Error | undefined): Line | undefined {
    const wasDown = this.isDown;
    this.isDown = state === 'down';
    if (state === 'up')
      return wasDown ? { level: 'log', topic: state, text: 'Redis is back.' } : undefined;
    return {
      level: 'warn',
      topic: state,
      kind: error && kindOf(error),
      text: `No connection to Redis${error ? ` (${reasonOf(error)})` : ''}. Trying until it is back.`,
    };
  }
}

function messages(count: number): string {
  return count === 1 ? '1 message' : `${count} messages`;
}

function kindOf(error: Error): string {
  return causeOfError(error, errorForLog(error).message);
}

function summarize(error: Error): string {
  const { name, message } = errorForLog(error);
  if (error instanceof InvalidPayloadError) return message;
  const code = codeOf(error);
  return message.includes(code) ? `${name}: ${message}` : `${name} [${code}]: ${message}`;
}

/** The stack without the message at its head, which may quote the payload. */
function framesOf(error: Error): string {
  return textOf(error, 'stack')
    .replace(textOf(error, 'message'), '')
    .slice(0, LONGEST_STACK)
    .split('\n')
    .filter((line) => /^\s+at /.test(line))
    .map(printable)
    .join('\n');
}
