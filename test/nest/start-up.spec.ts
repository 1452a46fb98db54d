import { describe, expect, it } from '@jest/globals';
import {
  OnChannel,
  OnDelayedMessage,
  OnListItem,
  OnPattern,
  OnStreamMessage,
} from 'nestjs-redis-mq';
import { RedisMqTestKit } from 'nestjs-redis-mq/testing';
import { Runtime } from '../../libs/redis-mq/src/broker/runtime.js';
import { handler, useApps, useAppsOf } from '../support/app.js';
import { useRedis } from '../support/redis.js';

const onRedis = useApps(useRedis());
const onKit = useAppsOf((options) => new RedisMqTestKit().forRoot(options));

describe.each([
  ['Redis', onRedis],
  ['the testing kit', onKit],
])('the start on %s', (_, start) => {
  async function warningsOf(...decorators: MethodDecorator[]) {
    const app = await start({ providers: decorators.map((each) => handler(each, () => {})) });
    const warnings = app.events.flatMap((event) => (event.type === 'warning' ? event.message : []));
    for (const message of warnings) expect(app.logs.join()).toContain(message);
    return warnings;
  }
  const inGroup = (group: string, name = group) => OnStreamMessage('orders', { group, name });

  it.each([
    [OnListItem(['mail', 'mail:*']), '"mail:*" is a literal name'],
    [OnStreamMessage('orders.?', { broadcast: true }), '"orders.?" is a literal name'],
    [OnDelayedMessage('due:[ab]'), '"due:[ab]" is a literal name'],
    [OnChannel('news.*'), 'use @OnPattern'],
  ])('points out a glob (%#)', async (decorator, text) => {
    expect(await warningsOf(decorator)).toEqual([expect.stringContaining(text)]);
  });

  it.each([
    [inGroup('g', 'a'), inGroup('g', 'b'), 'a and b both read "orders" in the group "g"'],
    [OnListItem(['high', 'low']), OnListItem('low'), 'both read "low"'],
    [OnDelayedMessage('due'), OnDelayedMessage('due'), 'both read "due"'],
  ])('points out two methods that split a queue (%#)', async (first, second, text) => {
    expect(await warningsOf(first, second)).toEqual([expect.stringContaining(text)]);
  });

  it('says nothing of handlers that each get every message', async () => {
    const twice = [OnChannel('a'), OnPattern('a*'), OnStreamMessage('orders', { broadcast: true })];
    expect(await warningsOf(inGroup('a'), inGroup('b'), ...twice, ...twice)).toEqual([]);
  });

  it('runs each handler once when Nest calls the init hooks twice', async () => {
    const { module } = await start({ providers: [handler(OnListItem('mail'), () => {})] });
    await module.createNestApplication().init();
    expect(module.get(Runtime).handlers).toHaveLength(1);
  });
});
