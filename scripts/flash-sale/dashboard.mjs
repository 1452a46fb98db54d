import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { NestFactory } from '@nestjs/core';
import { buy, openSale } from './crowd.mjs';

const VOUCHER = 'free-coffee';
const TICK = 100;
const TICKS_BETWEEN_BAD_ORDERS = 200;

/** Serves the dashboard for the shop's keys, from the library that was compiled with the samples. */
export async function openDashboard({ buildDir, url, prefix }) {
  const load = (path) => import(pathToFileURL(join(buildDir, 'libs/redis-mq/src', path)).href);
  const { RedisMqAdmin, RedisMqModule } = await load('index.js');
  const { serveDashboard } = await load('addons/dashboard/index.js');

  const app = await NestFactory.createApplicationContext(
    RedisMqModule.forRoot({ connection: url, prefix }),
    { logger: false, abortOnError: false },
  );
  const dashboard = await serveDashboard(app.get(RedisMqAdmin));
  return { url: dashboard.url, close: () => dashboard.close().then(() => app.close()) };
}

/** Sells until stopped, in waves that outrun the worker, with now and then an order that must fail. */
export async function keepSelling(shop) {
  await openSale(shop, { voucherId: VOUCHER, stock: 1e9 });
  for (let tick = 0; ; tick++) {
    if (tick % TICKS_BETWEEN_BAD_ORDERS === 0) {
      const order = { orderId: 'unknown', voucherId: VOUCHER, userId: `user-${tick}` };
      await shop.redis.xadd(shop.queue.stream, '*', ...Object.entries(order).flat());
    }
    const buyers = Math.round(10 + 8 * Math.sin(tick / 60));
    await Promise.all([
      ...Array.from({ length: buyers }, (_, n) => buy(shop, VOUCHER, `user-${tick}-${n}`)),
      sleep(TICK, undefined, { signal: shop.signal }),
    ]);
  }
}
