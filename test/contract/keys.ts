import { expect, it } from '@jest/globals';
import { defineStream, OnStreamMessage } from 'nestjs-redis-mq';
import { handler, range, type StartApp } from '../support/app.js';
import { until } from '../support/until.js';

/** What holds across groups, streams and ordering keys. */
export function streamKeysContract(start: StartApp): void {
  const byCustomer = (order: any) => order.customer;
  const own = { group: 'stock', ordered: true, concurrency: 8, key: (order: any) => order.sku };

  it("orders a group by its handler's own key, whatever the sender's", async () => {
    const orders = defineStream('orders', { key: byCustomer });
    const steps: number[] = [];
    const handle = async ({ customer }) => {
      steps.push(customer);
      await new Promise((resolve) => setTimeout(resolve, 1));
      steps.push(customer);
    };
    const app = await start({ providers: [handler(OnStreamMessage(orders, own) as any, handle)] });
    await app.streams.addMany(
      orders,
      range(20).map((customer) => ({ customer, sku: 'tea' })),
    );
    await until(() => steps.length === 40);
    expect(steps).toEqual(range(20).flatMap((customer) => [customer, customer]));
  });

  it("refuses a handler's own key that partitions would cut across", async () => {
    const orders = defineStream('orders', { key: byCustomer, partitions: 4 });
    const providers = [handler(OnStreamMessage(orders, own) as any, () => {})];
    await expect(start({ providers })).rejects.toThrow('order holds within a partition');
  });

  it("reports a message that was sent to another partition than its handler's key names", async () => {
    const orders = defineStream('orders', { partitions: 4 });
    const app = await start({
      providers: [handler(OnStreamMessage(orders, own) as any, () => {})],
    });
    await app.streams.add(orders, { sku: 'tea' }, { key: 'tea' });
    await until(() => app.events.some(({ type }) => type === 'handled'));
    expect(app.logs).toEqual([]);
    await app.streams.addMany(
      orders,
      range(4).map(() => ({ sku: 'tea' })),
    );
    await until(() => app.logs.join().includes('not in the partition of its "key"'));
  });

  it('gives one entry id another idempotency key in each stream and group', async () => {
    const keys = new Set<string>();
    const readers = ['a x', 'a y', 'b x'].map((names) => {
      const [stream, group] = names.split(' ') as [string, string];
      return handler(OnStreamMessage(stream, { group }), (_, ctx) => keys.add(ctx.idempotencyKey));
    });
    const app = await start({ providers: readers });
    for (const stream of ['a', 'b']) await app.streams.add(stream, 1, { id: '1-1' });
    await until(() => app.events.filter(({ type }) => type === 'handled').length === 3);
    expect(keys.size).toBe(3);
  });
}
