import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterEach, expect, it } from '@jest/globals';
import type { INestApplication } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { RedisStreamsServer } from 'nestjs-redis-mq/transport';
import { gate } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { all, controller, moduleOf, useTransport } from '../support/transport.js';
import { until } from '../support/until.js';

const redis = useRedis();
const { connect } = useTransport(redis);

const apps: INestApplication[] = [];
afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));

/** A hybrid app whose last init hook awaits `boot`. Each step says whether that hook had ended. */
async function hybrid(boot: (told: string[]) => unknown, connectOptions = {}) {
  const steps: string[] = [];
  const told: string[] = [];
  let isReady = false;
  const handle = (data: string) => (steps.push(`${data} ${isReady ? 'ready' : 'early'}`), data);
  const database = {
    async onApplicationBootstrap() {
      await boot(told);
      isReady = true;
    },
  };
  const root = moduleOf({
    controllers: [EventPattern('placed'), MessagePattern('quote'), MessagePattern('ping')].map(
      (on) => controller(on, handle),
    ),
    providers: [{ provide: 'database', useValue: database }],
  });
  const app = await NestFactory.create(root, { logger: false, abortOnError: false });
  apps.push(app);
  const strategy = new RedisStreamsServer({ connection: redis.url, group: 'billing' });
  strategy.on('warning', ({ message }) => told.push(message));
  strategy.on('postponed', ({ source }) => told.push(`postponed ${source}`));
  app.connectMicroservice({ strategy }, connectOptions);
  await app.startAllMicroservices();
  return { app, steps, told };
}

async function sendFromAnotherProcess(pattern: string, data: string) {
  const script = `
    import { RedisStreamsClient } from 'nestjs-redis-mq/transport';
    const client = new RedisStreamsClient({ connection: '${redis.url}' });
    client.send('${pattern}', '${data}').subscribe({ next: console.log, complete: () => client.close() });`;
  const args = ['--input-type=module', '--eval', script];
  return (await promisify(execFile)(process.execPath, args)).stdout.trim();
}

it.each([{}, { deferInitialization: true }])(
  'holds events until the init hooks end, which may emit and send to their service (%j)',
  async (connectOptions) => {
    const client = connect();
    await all(client.emit('placed', 'waiting'));
    const { app, steps, told } = await hybrid(async () => {
      await all(client.emit('placed', 'emitted'));
      await all(client.send('quote', 'own'));
    }, connectOptions);
    await app.listen(0, '127.0.0.1');
    await until(() => steps.length === 3);
    expect([steps, told]).toEqual([['own early', 'waiting ready', 'emitted ready'], []]);
  },
);

it("holds another process's request, even where the app's own goes through", async () => {
  const reply = sendFromAnotherProcess('quote', 'foreign');
  await until(() => redis.client.xlen('quote'));
  const client = connect();
  const { app, steps } = await hybrid(async (told) => {
    await all(client.send('ping', 'first'));
    await all(client.send('quote', 'second'));
    await until(() => told.includes('postponed quote'));
  });
  await app.init();
  expect(await reply).toBe('foreign');
  expect(steps).toEqual(['first early', 'second early', 'foreign ready']);
});

it('answers a request that the app sent before it listened', async () => {
  const reply = all(connect().send('quote', 'own'));
  await until(() => redis.client.xlen('quote'));
  const { app, steps } = await hybrid(() => reply);
  await app.init();
  expect(steps).toEqual(['own early']);
});

it('starts with a warning if init never begins, but waits for one that is slow or fails', async () => {
  const { open, opened } = gate();
  const slow = await hybrid(() => opened);
  const initialised = slow.app.init();
  const failed = await hybrid(() => Promise.reject(new Error('No database')));
  await expect(failed.app.init()).rejects.toThrow('No database');
  const never = await hybrid(() => {});
  await all(connect().emit('placed', 'waiting'));

  await until(() => never.steps.length);
  open();
  await initialised;
  expect(never.told).toEqual([expect.stringContaining('Neither app.listen() nor app.init()')]);
  expect([slow, failed].flatMap(({ steps, told }) => [...steps, ...told])).toEqual([]);
});
