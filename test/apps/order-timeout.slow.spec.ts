import { randomUUID } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { request, useSamples } from '../support/samples.js';
import { until } from '../support/until.js';

const { redis, start } = useSamples();

function shopAt(url: string) {
  return {
    place: async () => (await request(`${url}/orders`, { item: 'tea' })).body.id as string,
    pay: (id: string) => request(`${url}/orders/${id}/payment`, {}),
    stateOf: async (id: string) => (await request(`${url}/orders/${id}`)).body.state,
  };
}

it('gives 15 minutes, and spares a paid order even if its deadline still fires', async () => {
  const shop = shopAt((await start('order-timeout')).url);
  const before = Date.now();
  const [paid, unpaid] = [await shop.place(), await shop.place()];
  const placedAt = Number(await redis.cli('ZSCORE', 'order:deadlines', paid)) - 15 * 60_000;
  expect(placedAt).toBeGreaterThanOrEqual(before);
  expect(placedAt).toBeLessThanOrEqual(Date.now());

  const answer = { status: 200, body: { id: paid, item: 'tea', state: 'paid' } };
  expect([await shop.pay(paid), await shop.pay(paid)]).toEqual([answer, answer]);
  expect(await redis.cli('ZRANGE', 'order:deadlines', 0, -1)).toBe(unpaid);

  await redis.cli('ZADD', 'order:deadlines', 1, paid, 2, randomUUID(), 3, unpaid);
  await until(async () => (await shop.stateOf(unpaid)) === 'cancelled');
  expect(await shop.stateOf(paid)).toBe('paid');
  expect((await shop.pay(unpaid)).status).toBe(409);
  expect((await shop.pay(randomUUID())).status).toBe(404);
  expect((await shop.pay('7')).status).toBe(400);
});

it('catches up when a worker starts, and lets one side win each race with a payment', async () => {
  const api = await start('order-timeout', { ROLE: 'producer', PAYMENT_WINDOW_MS: '100' });
  const shop = shopAt(api.url);
  const forgotten = await shop.place();
  await until(() => redis.client.zcount('order:deadlines', 0, Date.now()));
  expect(await shop.stateOf(forgotten)).toBe('unpaid');

  const worker = await start('order-timeout', { ROLE: 'consumer' });
  await until(async () => (await shop.stateOf(forgotten)) === 'cancelled');

  const races = await Promise.all(
    Array.from({ length: 40 }, async (_, n) => {
      const id = await shop.place();
      await new Promise((resolve) => setTimeout(resolve, n * 4));
      return { id, status: (await shop.pay(id)).status };
    }),
  );
  await worker.stop();
  for (const { id, status } of races) {
    expect([status, await shop.stateOf(id), worker.output.includes(id)]).toEqual(
      status === 200 ? [200, 'paid', false] : [409, 'cancelled', true],
    );
  }
});
