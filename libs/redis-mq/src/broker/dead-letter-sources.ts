import type { Source } from '../engine/consumer/source.js';
import type { Subscription } from '../engine/consumer/subscription.js';
import type { Drivers } from '../engine/driver.js';
import { DurableSource } from '../engine/ledger/durable-source.js';
import type { Fetcher } from '../engine/ledger/fetcher.js';
import type { Ledger } from '../engine/ledger/ledger.js';
import { forwardDead } from '../engine/ledger/lua.generated.js';
import type { QueueAddress } from '../engine/ledger/queue.js';
import { workerName } from '../engine/ledger/registration.js';
import { type LetterRow, readLetter } from '../engine/ledger/stored-letter.js';
import type { DurableKind } from '../message/contract.js';
import { whyWithheld } from '../message/withheld.js';
import { listFetcher } from '../queues/list/list-driver.js';
import { CHECK_INTERVAL, firstScoreCheck } from '../redis/idle-monitor.js';
import { unpack } from '../redis/packed-fields.js';

// A dead-letter handler reads a plain list, onto which it copies the new dead letters of its target. So it has
// the retries, takeover and dead letters of a list, and nothing reads those in turn.

/** The list beside a ledger. */
export function letterListOf(ledger: Ledger): QueueAddress {
  const name = ledger.keyOf('letters').slice(ledger.queue.keyspace.connections.key('').length);
  return { kind: 'list', name };
}

/** One for each partition of the target. */
export function deadLetterSources(redis: Drivers, subscription: Subscription): Source[] {
  const { contracts, identity } = subscription;
  const worker = workerName();
  const targets = redis.drivers[identity.kind as DurableKind].ledgersOf(
    contracts[0],
    identity.group,
  );
  return targets.map((target) => {
    const address = letterListOf(target);
    const [list] = redis.drivers.list.ledgersOf(address, undefined);
    const joined = (): void => redis.catalog.recordHandler(address, true);
    return new DurableSource(letterFetcher(target, list!), subscription, redis, worker, { joined });
  });
}

function letterFetcher(target: Ledger, list: Ledger): Fetcher {
  // Dead-lettering sends no signal, so that it costs nothing where there is no such handler. This polls instead.
  const pollInterval = CHECK_INTERVAL.short;
  const copies = listFetcher(list, { pollInterval: Infinity });
  const dead = target.keyOf('dead');
  let newest: string | undefined;
  return {
    ledger: list,
    pollInterval,
    checks: () => [
      { absent: list.queue.key },
      newest === undefined
        ? { absent: dead, interval: pollInterval }
        : {
            ...firstScoreCheck(dead, (score) => score === newest, [-1, -1]),
            interval: pollInterval,
          },
    ],
    async prepare() {
      await target.queue.checkType();
      // From now on, no retention discards a letter that this handler has yet to get.
      await target.run(forwardDead, [0]);
    },
    async fetch(request) {
      const [hasMore, last] = await target.run<[number, Buffer?]>(forwardDead, [request.count]);
      newest = last?.toString();
      const result = await copies.fetch(request);
      for (const delivery of result.deliveries.filter(({ content }) => !whyWithheld(content))) {
        const letter = readLetter(target, unpack(delivery.content as Buffer) as LetterRow);
        Object.assign(delivery, { id: letter.id, source: target.queue.name, letter });
      }
      return hasMore && result.deliveries.length > 0 ? { ...result, wait: undefined } : result;
    },
  };
}
