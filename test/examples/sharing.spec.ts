import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  type DeadLetter,
  defineJob,
  MessageContext,
  OnDeadLetter,
  OnJob,
  RedisMqModule,
  RedisMqWorkers,
  type WorkerControl,
} from 'nestjs-redis-mq';
import { range, useApps, useAppsOf } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const startWithPool = useAppsOf(() =>
  RedisMqModule.forRoot({ connection: redis.url, pools: { media: { concurrency: 3 } } }),
);

interface Mail {
  tenant: string;
  to: string;
}

it('limits each tenant', async () => {
  const sent: string[] = [];
  const deliver = async (mail: Mail) => void sent.push(mail.tenant);

  const sendMail = defineJob<Mail>('send-mail', { key: (mail) => mail.tenant });

  @Injectable()
  class Mailer {
    @OnJob(sendMail, {
      concurrency: 20,
      globalConcurrency: 50,
      perKey: { concurrency: 2, rateLimit: { max: 100, per: 60_000 } },
    })
    send(mail: Mail) {
      return deliver(mail);
    }
  }

  const { jobs, admin } = await start({ providers: [Mailer] });
  await jobs.addMany(
    sendMail,
    range(150).map((n) => ({ tenant: 'noisy', to: `${n}@example.com` })),
  );
  await until(() => sent.length === 100);
  await jobs.result(
    sendMail,
    (await jobs.add(sendMail, { tenant: 'quiet', to: 'a@example.com' })).id,
  );
  expect(await admin.busiestKeys({ job: sendMail })).toEqual([{ key: 'noisy', waiting: 50 }]);
});

it('runs two job names in one pool', async () => {
  @Injectable()
  class Media {
    @OnJob('resize', { pool: 'media' })
    resize(file: string) {
      return `${file}.small`;
    }

    @OnJob('transcode', { pool: 'media', concurrency: 1 })
    transcode(file: string) {
      return `${file}.mp4`;
    }
  }

  const { jobs } = await startWithPool({ providers: [Media] });
  const results = ['resize', 'transcode'].map(async (job) =>
    jobs.result(job, (await jobs.add(job, 'a')).id),
  );
  expect(await Promise.all(results)).toEqual(['a.small', 'a.mp4']);
});

it('starts and stops a worker for a tenant', async () => {
  const imported: unknown[] = [];
  const importRow = (tenant: string, row: unknown) => void imported.push([tenant, row]);

  @Injectable()
  class Imports {
    private readonly running = new Map<string, WorkerControl>();

    constructor(private readonly workers: RedisMqWorkers) {}

    async open(tenant: string) {
      const worker = await this.workers.start(
        { list: `imports:${tenant}` },
        (row) => importRow(tenant, row),
        { name: 'imports', concurrency: 4 },
      );
      this.running.set(tenant, worker);
    }

    async close(tenant: string) {
      await this.running.get(tenant)?.stop();
      this.running.delete(tenant);
    }
  }

  const { module, lists, admin } = await start({ providers: [Imports] });
  await module.get(Imports).open('acme');
  await lists.push('imports:acme', 1);
  await until(() => imported.length === 1);
  await module.get(Imports).close('acme');
  expect(await admin.remove({ list: 'imports:acme' })).toBe(true);
  expect(imported).toEqual([['acme', 1]]);
});

it('refunds an order whose last attempt timed out', async () => {
  interface Order {
    id: number;
  }
  const refunded: unknown[] = [];
  const refund = async (order: Order, key: string) => void refunded.push([order, key.length]);
  const ship = defineJob<Order>('ship');

  @Injectable()
  class Shipping {
    @OnJob(ship, { attempts: 1, timeout: 10 })
    hang() {
      return new Promise(() => {});
    }

    @OnDeadLetter({ job: ship })
    async giveUp({ payload }: DeadLetter<Order>, ctx: MessageContext) {
      await refund(payload, ctx.idempotencyKey);
    }
  }

  const { jobs } = await start({ providers: [Shipping] });
  await jobs.add(ship, { id: 7 });
  await until(() => refunded.length === 1);
  expect(refunded).toEqual([[{ id: 7 }, 32]]);
});
