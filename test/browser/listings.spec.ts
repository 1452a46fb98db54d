import { readFile } from 'node:fs/promises';
import { describe, expect, it } from '@jest/globals';
import { defineStream, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import type { Page } from 'playwright-core';
import { handler, range } from '../support/app.js';
import { button, isOnScreen, SCREENS, untilCount, usePages } from '../support/browser.js';
import { failing, useServedApps } from '../support/dashboard.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const open = usePages();
const start = useServedApps(redis);

const untilShown = (page: Page, numbers: number[]) =>
  until(async () => {
    expect((await page.locator('.text > code').allInnerTexts()).map(Number)).toEqual(numbers);
    return true;
  });
const from = (first: number, step = 1) => range(25).map((n) => first + n * step);

describe.each(SCREENS)('on a $name', ({ viewport }) => {
  it('turns to the top of a page, whose address and order survive a reload', async () => {
    const app = await start();
    await app.lists.pushMany('mails', range(100));
    const page = await open(`${app.url}#list=mails`, { viewport });

    await button(page, 'Next page').click();
    await untilShown(page, from(25));
    expect(await isOnScreen(page.getByRole('listitem').first())).toBe(true);

    await button(page, 'Newest first').click();
    await untilShown(page, from(99, -1));
    for (const first of [74, 49]) {
      await button(page, 'Next page').click();
      await untilShown(page, from(first, -1));
    }
    const shared = await open(page.url(), { viewport });
    await untilShown(shared, from(49, -1));
    for (const first of [74, 99]) {
      await button(shared, 'Previous page').click();
      await untilShown(shared, from(first, -1));
    }
    expect(await button(shared, 'Previous page').getAttribute('aria-disabled')).toBe('true');
    await page.goBack();
    await untilShown(page, from(74, -1));
  });

  it('opens a delayed set where its messages are, and shows their time', async () => {
    const app = await start();
    await app.delayed.schedule('timeouts', 'later', { delay: 7_200_000 });
    const page = await open(`${app.url}#delayed=timeouts`, { viewport });
    await page
      .getByRole('listitem')
      .getByText(/^in (1h 59m|2h)/)
      .waitFor();
    expect(await page.locator('.tabs [aria-current]').innerText()).toBe('Scheduled 1');
  });

  it('says that a list is out of date, or follows, once its queue is resumed', async () => {
    const app = await start({ providers: [handler(OnListItem('mails'), () => {})] });
    await app.admin.pause({ list: 'mails' });
    await app.close();
    const { url, lists } = await start();
    await lists.pushMany('mails', range(30));
    const page = await open(`${url}#list=mails`, { viewport });
    await button(page, 'Resume').click();
    await page.getByText('Resumed mails.').waitFor();
    await untilShown(page, from(0));
    expect(await page.getByText('Out of date').count()).toBe(0);

    await start({ providers: [handler(OnListItem('mails'), () => {})] });
    await page.getByRole('link', { name: 'Waiting 0' }).waitFor();
    await page.getByText(/Out of date|Nothing is waiting/).waitFor();
    await button(page, 'Refresh').click();
    await page.getByText('Nothing is waiting').waitFor();
  });
});

it('loads a list by itself once Redis is back', async () => {
  const app = await start(failing());
  const page = await open(`${app.url}#list=mails`);
  await page.getByText('Nothing is waiting').waitFor();

  await redis.server.kill();
  try {
    await page.getByRole('link', { name: 'Dead letters' }).click();
    await page.getByText('These messages could not be read').waitFor();
  } finally {
    await redis.server.restart();
  }
  await page.getByText('No dead letters').waitFor();
  expect(await page.getByText('could not be read').count()).toBe(0);
});

it('downloads an entry of the history that newer ones have pushed off its page', async () => {
  const app = await start();
  await app.streams.add('orders', 'early');
  const page = await open(`${app.url}#stream=orders`);
  await button(page, /early/).click();
  await app.streams.addMany('orders', range(500));
  await page.getByText('Out of date').waitFor();

  const download = page.waitForEvent('download');
  await button(page, 'Download payload').click();
  expect(await readFile(await (await download).path(), 'utf8')).toBe('"early"');
});

it('lists the dead letters of four partitions oldest first', async () => {
  const orders = defineStream('orders', { partitions: 4 });
  const app = await start(failing(OnStreamMessage(orders, { group: 'billing' })));
  for (const n of range(12)) {
    await app.streams.add(orders, n, { key: n });
    await until(async () => (await app.admin.stats({ stream: orders, group: 'billing' })).dead > n);
    // Deaths in one millisecond have no order.
    const diedBy = Date.now();
    await until(() => Date.now() > diedBy + 1);
  }
  const page = await open(`${app.url}#stream=orders&group=billing&tab=dead`);
  await page.getByText('Oldest first').waitFor();
  await untilShown(page, range(12));
});

it('lists first what a handler that pops from the left will run first', async () => {
  await (await start(failing(OnListItem('mails', { popFrom: 'left' })))).close();
  const app = await start();
  await redis.client.rpush('mails', 1, 2, 3);
  const page = await open(`${app.url}#list=mails`);
  await page.getByText('Next to run first').waitFor();
  await untilShown(page, [1, 2, 3]);
});

it('does not claim to know which key has the next turn', async () => {
  const app = await start();
  await app.jobs.add('export', 1, { key: 'b' });
  await app.jobs.add('export', 2, { key: 'a' });
  const page = await open(`${app.url}#job=export`);
  await page.getByText('By priority and key').waitFor();
  await untilShown(page, [2, 1]);
});

it('pages beyond the 10,000th message', async () => {
  const app = await start();
  await app.lists.pushMany('mails', range(10_100));
  let cursor: string | undefined;
  for (const _ of range(10))
    ({ cursor } = await app.admin.browse({ list: 'mails' }, { cursor, limit: 1_000 }));
  const page = await open(`${app.url}#list=mails&tab=waiting&cursor=${cursor}`);
  await untilShown(page, from(10_000));
  await button(page, 'Next page').click();
  await untilShown(page, from(10_025));
});

it('fills its pages when one partition has all the messages', async () => {
  const app = await start();
  const orders = defineStream('orders', { partitions: 4 });
  await app.admin.createGroup({ stream: orders, group: 'audit' });
  for (const n of range(30)) await app.streams.add(orders, n, { key: 'busy' });
  const page = await open(`${app.url}#stream=orders&group=audit`);
  await untilShown(page, from(0));
  await button(page, 'Next page').click();
  await untilCount(page.getByRole('listitem'), 5);
  await page.getByText('5 messages on the last page').waitFor();
});
