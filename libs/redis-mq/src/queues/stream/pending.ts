import type { Step } from '../../engine/ledger/held.js';
import type { Ledger, Structure } from '../../engine/ledger/ledger.js';
import { isReplyError } from '../../redis/errors.js';
import type { Argument } from '../../redis/shared-connection.js';

/** Holds the entries of a group that are to run again, or that wait in a lane. */
export const LEDGER_CONSUMER = 'mq:ledger';

/** How many more ids than it wants a read may bring. One batch of sends, which can share a millisecond, fits in it. */
const SLACK = 1_024;

type Summary = [count: number, first: Buffer, last: Buffer, consumers: [name: Buffer][] | null];
type Read = (low: string, high: string, count: number) => Promise<string[]>;

/** The pending ids that a step can reach, in each segment that is made of those. */
export const pendingIn: Structure['tokensIn'] = {
  active: (ledger, step) => pendingIds(ledger, step, (name) => name !== LEDGER_CONSUMER),
  async lanes(ledger, step) {
    const isAny = await ledger.queue.connection.call('hexists', [ledger.keyOf('lanes'), 'behind']);
    return isAny ? pendingIds(ledger, step, (name) => name === LEDGER_CONSUMER) : [];
  },
};

async function pendingIds(
  ledger: Ledger,
  step: Step,
  isWanted: (consumer: string) => boolean,
): Promise<string[]> {
  const [, , last, consumers] = await readPending<Summary>(ledger, []);
  const reads = (consumers ?? [])
    .filter(([name]) => isWanted(String(name)))
    .map(([name]) => {
      const read: Read = async (low, high, count) =>
        (await readPending<Buffer[][]>(ledger, [low, high, count, name])).map(([id]) => String(id));
      // One more, since the step may leave out the id that it starts from.
      const count = step.count + 1;
      return step.isReverse
        ? readBack(read, step.from ?? String(last), count)
        : read(step.from ?? '-', '+', count);
    });
  return (await Promise.all(reads)).flat();
}

/** At least the last `count` ids up to `top`. XPENDING only goes forward, so this bisects for a start with few after it. */
async function readBack(read: Read, top: string, count: number): Promise<string[]> {
  const most = count + SLACK;
  let ids = await read('-', top, most);
  if (ids.length < most) return ids;
  for (let [low, high] = [toNumber(ids[0]!), toNumber(top)]; low < high;) {
    const middle = (low + high + 1n) / 2n;
    ids = await read(`${middle >> 64n}-${BigInt.asUintN(64, middle)}`, top, most);
    if (ids.length < count) high = middle - 1n;
    else if (ids.length === most) low = middle;
    else return ids;
  }
  // Entries were acknowledged or claimed meanwhile.
  return readBack(read, top, count);
}

function toNumber(id: string): bigint {
  const [time, sequence] = id.split('-').map(BigInt);
  return (time! << 64n) + sequence!;
}

/** Runs XPENDING. A group that does not exist, as it may not in some partitions, holds nothing. */
export function readPending<Reply>({ queue, group }: Ledger, args: Argument[]): Promise<Reply> {
  return queue.connection.call<Reply>('xpending', [queue.key, group, ...args]).catch((error) => {
    if (isReplyError(error, 'NOGROUP')) return [] as Reply;
    throw error;
  });
}
