import {
  cursorOf,
  type Place,
  placeOf,
  readPage,
  type Row,
  startOfState,
  statesOf,
  STEP,
  walk,
} from '../engine/ledger/browse.js';
import { serialInToken } from '../engine/ledger/dead-names.js';
import type { Ledger } from '../engine/ledger/ledger.js';
import type { RedisQueue } from '../engine/ledger/redis-queue.js';
import type { CodecOption } from '../message/codec.js';
import { ConfigurationError } from '../message/errors.js';
import { present, type QueuedMessage } from '../message/stored-message.js';
import { type Job, presentJob } from '../queues/job/job.js';
import { readSnapshot, type Snapshot } from '../queues/job/snapshot.js';
import { idPrefix } from '../queues/stream/partitioning.js';
import { matcherOf } from './matching.js';

/** A search goes through the states in this order, so that those which need attention come first. */
export const MESSAGE_STATES = [
  'dead',
  'retrying',
  'active',
  'scheduled',
  'waiting',
  'handled',
  'completed',
  'cancelled',
  'expired',
] as const;

/** Where a message is. Only a group has `handled` ones, and only jobs have the last three. */
export type MessageState = (typeof MESSAGE_STATES)[number];

/** A message in any state. */
export interface FoundMessage<Payload = unknown> extends QueuedMessage<Payload> {
  state: MessageState;
  /** As a `cursor`, starts a page of its state with this message, or else with the next. */
  cursor: string;
  /** For a dead letter. */
  stack?: string;
  failedAt?: Date;
  job?: Job<Payload>;
  /** For a job: tells it apart from others of its id, for `cancel`. */
  serial?: string;
}

/** Some of the messages in one state. */
export interface MessagePage<Payload = unknown> {
  messages: FoundMessage<Payload>[];
  /** For the next page. Unset on the last. */
  cursor: string | undefined;
}

/** One step of a search. */
export interface SearchStep<Payload = unknown> extends MessagePage<Payload> {
  /** How many messages this step looked at. */
  searched: number;
}

/** Reads the messages of one queue, and takes none. */
export class MessageBrowser<Payload> {
  private readonly states: MessageState[];
  private readonly ledgers: Ledger[];

  constructor(
    private readonly name: string,
    private readonly queues: RedisQueue[],
    private readonly codec: CodecOption | undefined,
  ) {
    this.ledgers = queues.map(({ ledger }) => ledger);
    this.states = MESSAGE_STATES.filter((state) => statesOf(this.ledgers[0]!).includes(state));
  }

  async page(
    state: MessageState,
    limit: number,
    cursor: string | undefined,
    isReverse: boolean,
  ): Promise<MessagePage<Payload>> {
    const from = this.placeOf(cursor, this.check([state]));
    const { rows, next } = await readPage(this.ledgers, { state, from, isReverse }, limit);
    return { messages: await this.present(rows), cursor: next && cursorOf(next) };
  }

  /** A page of each partition, by offset. */
  async peek(
    state: MessageState,
    offset: number,
    limit: number,
    argument: string | undefined,
  ): Promise<QueuedMessage<Payload>[]> {
    const pages = this.ledgers.map(async (ledger, partition) => {
      let from: Place | undefined;
      for (let left = offset; left > 0; left -= STEP) {
        from = (
          await readPage(
            [ledger],
            { state, from, argument, withoutBodies: true },
            Math.min(left, STEP),
          )
        ).next;
        if (!from) return [];
      }
      const { rows } = await readPage([ledger], { state, from, argument }, limit);
      return rows.map((row) => this.queued(row, partition));
    });
    return (await Promise.all(pages)).flat();
  }

  /** Searches from the newest message, so that it moves towards a busy handler and never has to catch up with one. */
  async *search(
    text: string,
    only: readonly MessageState[] | undefined,
    cursor: string | undefined,
    limit: number,
  ): AsyncGenerator<SearchStep<Payload>> {
    const states = this.states.filter((state) => this.check(only ?? this.states).includes(state));
    const start = this.placeOf(cursor, states);
    const matches = matcherOf(text);
    const count = Math.max(Math.ceil(STEP / this.ledgers.length), 50);
    for (
      let at = start ? states.indexOf(start.state as MessageState) : 0;
      at < states.length;
      at++
    ) {
      const state = states[at]!;
      const following = states[at + 1];
      const from = start?.state === state ? start : undefined;
      for await (const { rows, next } of walk(
        this.ledgers,
        { state, from, isReverse: true },
        count,
      )) {
        const end = next ?? (following && startOfState(following));
        const found = rows.filter((row) => matches(this.idOf(row, row.place.partition), row));
        for (let done = 0, isLast = false; !isLast;) {
          const some = found.splice(0, limit);
          isLast = found.length === 0;
          const searched = (isLast ? rows.length : rows.indexOf(found[0]!)) - done;
          const resume = isLast ? end : found[0]!.place;
          done += searched;
          yield {
            messages: await this.present(some),
            searched,
            cursor: resume && cursorOf(resume),
          };
        }
      }
    }
  }

  /** The dead letters of one partition that had died by `upTo`, without their bodies. */
  async *deadBy(partition: number, upTo: number): AsyncGenerator<Row[]> {
    for await (const { rows } of walk(
      [this.ledgers[partition]!],
      { state: 'dead', withoutBodies: true },
      STEP,
    )) {
      yield rows.filter(({ time }) => time! <= upTo);
      if (rows.some(({ time }) => time! > upTo)) return;
    }
  }

  private check(states: readonly MessageState[]): readonly MessageState[] {
    const unknown = states.find((state) => !this.states.includes(state));
    if (unknown === undefined) return states;
    throw new ConfigurationError(
      `"${this.name}" has no state "${unknown}", only: ${this.states.join(', ')}.`,
    );
  }

  private placeOf(cursor: string | undefined, states: readonly string[]): Place | undefined {
    const complaint = `Reading "${this.name}": "cursor" is not from these messages.`;
    return cursor === undefined ? undefined : placeOf(cursor, states, complaint);
  }

  private idOf({ id }: Pick<Row, 'id'>, partition: number): string {
    return idPrefix(partition, this.ledgers.length) + id;
  }

  private queued(row: Row, partition: number): QueuedMessage<Payload> {
    const { content, time, record, place } = row;
    const isDue = time !== undefined && /waiting|scheduled|retrying/.test(place.state);
    return {
      ...present<Payload>(this.idOf(row, partition), content, this.codec),
      dueAt: isDue ? new Date(time) : undefined,
      attempts: (record.attempts ?? 0) - (record.excused ?? 0),
      error: record.error,
    };
  }

  private async present(rows: Row[]): Promise<FoundMessage<Payload>[]> {
    const messages = rows.map(async (row): Promise<FoundMessage<Payload> | undefined> => {
      const { place, token, content, details } = row;
      const job = details
        ? presentJob<Payload, unknown>(this.codec, readSnapshot(details as Snapshot, content))
        : undefined;
      const message = {
        ...this.queued(row, place.partition),
        state: place.state as MessageState,
        cursor: cursorOf(place),
        ...(job && { job, serial: serialInToken(token), attempts: job.attempts }),
      };
      if (place.state !== 'dead') return message;
      const [letter] = await this.queues[place.partition]!.readDead([token]);
      return (
        letter && {
          ...message,
          id: this.idOf(letter, place.partition),
          stack: letter.stack,
          failedAt: letter.failedAt,
        }
      );
    });
    return (await Promise.all(messages)).flatMap((message) => message ?? []);
  }
}
