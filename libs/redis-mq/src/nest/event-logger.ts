import { Logger } from '@nestjs/common';
import { errorForLog } from '../message/error-text.js';
import { InvalidPayloadError } from '../message/errors.js';
import type { DropReason, EventBus, HandlerIdentity, RedisMqEvent } from '../message/events.js';
import { printable } from '../support/printable.js';
import { setTimeout, clearTimeout } from '../support/real-time.js';
import { reasonOf, textOf } from '../support/reason.js';

interface Line {
  level: 'log' | 'warn' | 'error';
  /** Lines with one topic are logged once in a while, with a count of the rest. */
  topic: string;
  text: string;
  error?: Error;
  count?: number;
}

const QUIET_PERIOD = 30_000;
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
  private readonly quiet = new Map<string, { held: number; last: Line; timer: NodeJS.Timeout }>();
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
    const entry = this.quiet.get(line.topic);
    if (entry) {
      entry.held += line.count ?? 1;
      entry.last = line;
      return;
    }
    const timer = setTimeout(() => this.release(line.topic), QUIET_PERIOD).unref();
    this.quiet.set(line.topic, { held: 0, last: line, timer });
    this.write(line);
  }

  private release(topic: string): void {
    const { held, last, timer } = this.quiet.get(topic)!;
    clearTimeout(timer);
    this.quiet.delete(topic);
    if (held > 0) this.write({ ...last, text: `${held} more like this, the last: ${last.text}` });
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
        return { level: 'warn', topic, text };
      }
      case 'dead-lettered': {
        const text = `${about}: message ${event.id} was dead-lettered at attempt ${event.attempt}. ${summarize(event.error)}`;
        return { level: 'error', topic, text, error: event.error };
      }
      case 'dropped': {
        const { reason, count, error } = event;
        if (reason === 'cancelled') return undefined;
        const text = `${about}: dropped ${messages(count)}: ${DROP_CAUSES[reason]}. ${error ? summarize(error) : ''}`;
        return {
          level: error ? 'error' : 'warn',
          topic: `${topic} ${reason}`,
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
      text: `No connection to Redis${error ? ` (${reasonOf(error)})` : ''}. Trying until it is back.`,
    };
  }
}

function messages(count: number): string {
  return count === 1 ? '1 message' : `${count} messages`;
}

function summarize(error: Error): string {
  const { name, message } = errorForLog(error);
  return error instanceof InvalidPayloadError ? message : `${name}: ${message}`;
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
