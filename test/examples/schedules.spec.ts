import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { defineJob, JobContext, JobScheduler, OnJob, OnSchedule } from 'nestjs-redis-mq';
import { RedisMqTestKit } from 'nestjs-redis-mq/testing';
import { useAppsOf } from '../support/app.js';

const kit = new RedisMqTestKit({ frozen: true });
const start = useAppsOf((options) => kit.forRoot(options));

const reports: Date[] = [];
const syncs: string[] = [];
const writeReport = async (day: Date) => void reports.push(day);
const pull = async (tenant: string, until?: Date) =>
  void syncs.push(`${tenant} ${until?.getUTCMinutes()}`);

@Injectable()
class Reports {
  @OnSchedule('0 3 * * *', { name: 'nightly-report', timeZone: 'Europe/Berlin' })
  async report({ dueAt }: { dueAt: Date }) {
    await writeReport(dueAt);
  }
}

const syncTenant = defineJob<{ tenant: string }>('sync-tenant', { key: ({ tenant }) => tenant });

@Injectable()
class Tenants {
  constructor(private readonly scheduler: JobScheduler) {}

  async onboard(tenant: string) {
    await this.scheduler.set(syncTenant, tenant, { cron: '0 * * * *', payload: { tenant } });
  }

  @OnJob(syncTenant, { concurrency: 10 })
  async sync({ tenant }: { tenant: string }, ctx: JobContext) {
    await pull(tenant, ctx.schedule?.dueAt);
  }
}

it('runs a declared schedule and one for a tenant', async () => {
  const app = await start({ providers: [Reports, Tenants] });
  await app.module.get(Tenants).onboard('acme');
  await kit.advance(49 * 3_600_000);
  expect(reports.length).toBeGreaterThanOrEqual(2);
  expect(syncs).toEqual(Array(49).fill('acme 0'));
});
