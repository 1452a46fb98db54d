import { Logger } from '@nestjs/common';
import { causeOfError, errorForLog } from '../message/error-text.js';
import { InvalidPayloadError } from '../message/errors.js';
import type { DropReason, EventBus, HandlerIdentity, RedisMqEvent } from '../message/events.js';
import { printable } from '../support/printable.js';
import { setTimeout, clearTimeout } from '../support/real-time.js';
import { codeOf, reasonOf, textOf } from '../support/reason.js';

interface Line {
  level: 'log' | 'warn' | 'error';
  /** Lines with one topic and cause are logged once in a while, with a count of the rest. */
  topic: string;
  cause?: string;
  text: string;
  error?: Error;
  count?: number;
}

/** The lines of one cause that were held back. */
interface Repeats {
  count: number;
  last: Line;
}

const QUIET_PERIOD = 30_000;
/** A topic tells this many causes apart in a period, so that errors which all differ cannot flood the log. */
const MOST_CAUSES = 20;
const OTHER_CAUSES = 'other causes';
const LONGEST_LINE = 1_000;
const LONGEST_STACK = 16_000;

const DROP_REASONS: Record<Exclude<DropReason, 'cancelled'>, string> = {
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
  private readonly quietPeriods = new Map<
    string,
    { causes: Map<string, Repeats>; timer: NodeJS.Timeout }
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
    for (const topic of this.quietPeriods.keys()) this.endQuietPeriod(topic);
  }

  private receive(event: RedisMqEvent): void {
    const line = this.describe(event);
    if (!line) return;
    const causes = this.causesOf(line.topic);
    const { cause = '' } = line;
    const key = causes.has(cause) || causes.size < MOST_CAUSES ? cause : OTHER_CAUSES;
    const repeats = causes.get(key);
    causes.set(key, { count: repeats ? repeats.count + (line.count ?? 1) : 0, last: line });
    if (!repeats) this.write(line);
  }

  /** The causes that were logged in the topic's quiet period, which the first call starts. */
  private causesOf(topic: string): Map<string, Repeats> {
    if (!this.quietPeriods.has(topic)) {
      const timer = setTimeout(() => this.endQuietPeriod(topic), QUIET_PERIOD).unref();
      this.quietPeriods.set(topic, { causes: new Map(), timer });
    }
    return this.quietPeriods.get(topic)!.causes;
  }

  private endQuietPeriod(topic: string): void {
    const { causes, timer } = this.quietPeriods.get(topic)!;
    clearTimeout(timer);
    this.quietPeriods.delete(topic);
    for (const [cause, { count, last }] of causes) {
      const which = cause === OTHER_CAUSES ? 'with other errors' : 'like this';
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
        return { level: 'warn', topic, cause: causeOf(event.error), text };
      }
      case 'dead-lettered': {
        const text = `${about}: message ${event.id} was dead-lettered at attempt ${event.attempt}. ${summarize(event.error)}`;
        return { level: 'error', topic, cause: causeOf(event.error), text, error: event.error };
      }
      case 'dropped': {
        const { reason, count, error } = event;
        if (reason === 'cancelled') return undefined;
        const text = `${about}: dropped ${messages(count)}: ${DROP_REASONS[reason]}. ${error ? summarize(error) : ''}`;
        return {
          level: error ? 'error' : 'warn',
          topic: `${topic} ${reason}`,
          cause: error && causeOf(error),
          text: text.trim(),
          error,
          count,
        };
      }
      case 'skipped': {
        const { schedule, reason, count } = event;
        const why =
          reason === 'missed' ? 'no worker was there in time' : 'the last run is unfinished';
        const text = `${about}: the schedule "${schedule}" skipped ${count === 1 ? '1 occurrence' : `${count} occurrences`}: ${why}.`;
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
          cause: causeOf(event.error),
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
      cause: error && causeOf(error),
      text: `No connection to Redis${error ? ` (${reasonOf(error)})` : ''}. Trying until it is back.`,
    };
  }
}

function messages(count: number): string {
  return count === 1 ? '1 message' : `${count} messages`;
}

function causeOf(error: Error): string {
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
