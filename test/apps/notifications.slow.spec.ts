import { get } from 'node:http';
import { expect, it } from '@jest/globals';
import { request, useSamples } from '../support/samples.js';
import { until } from '../support/until.js';

const { redis, start } = useSamples();

/** The listeners that have logged `text`. */
const hearersOf = (text: string, output: string) =>
  [...output.matchAll(new RegExp(`\\[(Email|Sms|Push|Audit)\\].*${text}`, 'g'))]
    .map(([, listener]) => listener!)
    .sort();

async function openFeed(url: string) {
  const feed = { text: '', hasEnded: false };
  get(url, { agent: false }, (response) => {
    response.setEncoding('utf8').on('data', (text) => (feed.text += text));
    response.on('end', () => (feed.hasEnded = true));
  });
  await until(() => feed.text.includes('event: ready'));
  return feed;
}

it('gives each notice to the listeners of its channel, if they are running', async () => {
  const { url } = await start('notifications', { ROLE: 'producer' });
  const publish = (topic: string, text: string) =>
    request(`${url}/notices/${topic}`, { user: 'ada', text });
  expect((await publish('orders', 'unheard')).body).toEqual({ receivers: 0 });

  const consumer = await start('notifications', { ROLE: 'consumer' });
  expect((await publish('orders', 'placed')).body).toEqual({ receivers: 2 });
  await publish('shipping', 'shipped');
  await redis.cli('PUBLISH', 'notify.other', '\x1b[2Jforeign');
  await until(() => consumer.output.includes('foreign'));
  await consumer.stop();

  expect(
    ['unheard', 'placed', 'shipped', 'foreign'].map((text) => hearersOf(text, consumer.output)),
  ).toEqual([[], ['Audit', 'Email', 'Sms'], ['Audit', 'Push'], ['Audit']]);
  expect(consumer.output).not.toContain('\x1b');
  expect((await publish('gossip', 'x')).status).toBe(400);
  expect((await publish('orders', '')).status).toBe(400);
});

it('feeds one channel to every client, and ends the feeds at shutdown', async () => {
  const app = await start('notifications');
  const feeds = await Promise.all([1, 2].map(() => openFeed(`${app.url}/feed/orders`)));

  await request(`${app.url}/notices/shipping`, { user: 'ada', text: 'elsewhere' });
  await request(`${app.url}/notices/orders`, { user: 'ada', text: 'two\n\ndata: lines' });
  await redis.cli('PUBLISH', 'notify.orders', '{"user":"bob","text":"你好"}');

  for (const feed of feeds) {
    await until(() => feed.text.includes('你好'));
    expect(feed.text.match(/(?<=^data: ).*/gm)).toEqual([
      'orders',
      '{"user":"ada","text":"two\\n\\ndata: lines"}',
      '{"user":"bob","text":"你好"}',
    ]);
  }
  expect(await app.stop()).toBe('SIGTERM');
  await until(() => feeds.every((feed) => feed.hasEnded));
});
