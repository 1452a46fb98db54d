import type { Subscription } from '../../engine/consumer/subscription.js';
import { DurableDriver, type Services } from '../../engine/driver.js';
import {
  type Fetcher,
  type FetchRequest,
  type FetchResult,
  firstDelivery,
  readFetch,
} from '../../engine/ledger/fetcher.js';
import type { Ledger, Structure } from '../../engine/ledger/ledger.js';
import type { Bytes } from '../../message/message.js';
import { BLOCK_TIME } from '../../redis/blocking-connection.js';
import { unpack } from '../../redis/packed-fields.js';
import type { Wait } from '../../redis/waiter.js';
import type { ListHandlerOptions } from './list-options.js';
import type { OutgoingItem } from './list-producer.js';

const list: Structure = {
  redisType: 'list',
  name: 'list',
  contentOfScheduled: (command) => unpack(command).at(-1)!,
};

/** Bare lists, which any program can push to. */
export class ListDriver extends DurableDriver {
  constructor(services: Services) {
    super(services, 'list', list, {
      command: ({ pushTo, content }: OutgoingItem) => [
        pushTo === 'right' ? 'RPUSH' : 'LPUSH',
        content as Bytes,
      ],
    });
  }

  protected fetchers({ settings }: Subscription<ListHandlerOptions>, name: string): Fetcher[] {
    return [listFetcher(this.ledger(name), settings)];
  }
}

export function listFetcher(
  ledger: Ledger,
  { popFrom = 'right', pollInterval }: Pick<ListHandlerOptions, 'popFrom' | 'pollInterval'>,
): Fetcher {
  const { key } = ledger.queue;
  const pop = popFrom === 'right' ? 'RPOP' : 'LPOP';
  // Moving an item onto the end that it came from blocks like a pop, and changes nothing.
  const wait: Wait = pollInterval ?? ['blmove', key, key, popFrom, popFrom, BLOCK_TIME / 1_000];

  async function fetch(request: FetchRequest): Promise<FetchResult> {
    const result = readFetch(ledger, await request.run<[serial: Buffer, items: Buffer[]]>(pop));
    const { fresh, hasMore } = result;
    const serial = String(fresh?.[0]);
    fresh?.[1].forEach((item, index) =>
      result.deliveries.push(firstDelivery(ledger, serial + (1000 + index), item)),
    );
    if (!hasMore) result.wait ??= wait;
    return result;
  }
  return { ledger, fetch, order: popFrom };
}
