// An ordered handler on the built package, which notes each run in one Redis list. See accounts.ts.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { defineStream, OnStreamMessage, RedisMqModule } from 'nestjs-redis-mq';

const { url, partitions } = JSON.parse(process.argv[2]);
// A test may restart the server. Commands wait for it.
const redis = new Redis(url, { maxRetriesPerRequest: null }).on('error', () => {});

class Accounts {
  async apply({ account, n, failures = 0 }, { attempt, source }) {
    const run = { account, n: Number(n), source, pid: process.pid };
    const note = (kind) => redis.rpush('journal', JSON.stringify({ kind, ...run }));
    await note('started');
    do await sleep(1);
    while (await redis.exists('hold'));
    const fails = attempt <= Number(failures);
    await note(fails ? 'failed' : 'finished');
    if (fails) throw new Error('Told to fail');
  }
}

OnStreamMessage(defineStream('accounts', { partitions }), {
  group: 'g',
  ordered: true,
  lease: 3_000,
  key: ({ account }) => account,
  concurrency: 4,
  backoff: 5,
})(Accounts.prototype, 'apply', Object.getOwnPropertyDescriptor(Accounts.prototype, 'apply'));

const app = await NestFactory.createApplicationContext(
  {
    module: class WorkerModule {},
    imports: [RedisMqModule.forRoot({ connection: url })],
    providers: [Accounts],
  },
  { logger: false, abortOnError: false },
);
app.enableShutdownHooks();
process.on('disconnect', () => process.exit(1));
process.send('ready');
