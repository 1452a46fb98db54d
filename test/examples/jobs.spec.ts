import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { defineJob, JobContext, JobFailedError, JobProducer, OnJob } from 'nestjs-redis-mq';
import { lastValueFrom, map } from 'rxjs';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';

const redis = useRedis();
const start = useApps(redis);

const exportCsv = defineJob<{ report: string }, { url: string }>('export-csv');

it('adds a job, resumes it and waits for its result', async () => {
  const written: number[] = [];
  let hasFailed = false;
  const pageCount = 3;
  async function writePage(_: string, page: number, signal: AbortSignal) {
    signal.throwIfAborted();
    if (page === 2 && !hasFailed) throw ((hasFailed = true), new Error('The disk is busy'));
    written.push(page);
  }

  @Injectable()
  class Exports {
    constructor(private readonly jobs: JobProducer) {}

    async begin(report: string) {
      const { id } = await this.jobs.add(exportCsv, { report });
      return id;
    }

    async urlOf(id: string) {
      const { url } = await this.jobs.result(exportCsv, id);
      return url;
    }

    @OnJob(exportCsv, { concurrency: 4 })
    async run({ report }: { report: string }, ctx: JobContext<number>) {
      for (let page = ctx.lastProgress ?? 0; page < pageCount; page++) {
        await writePage(report, page, ctx.signal);
        await ctx.progress(page + 1);
      }
      return { url: `/files/${ctx.id}.csv` };
    }
  }

  const { module, jobs } = await start({
    providers: [Exports],
    options: { defaults: { backoff: 0 } },
  });
  const id = await module.get(Exports).begin('sales');
  const events = jobs
    .watch(exportCsv, id)
    .pipe(map(({ state, progress }) => ({ data: { state, progress } })));
  expect(await lastValueFrom(events)).toEqual({ data: { state: 'completed', progress: 3 } });
  expect(await module.get(Exports).urlOf(id)).toBe(`/files/${id}.csv`);
  expect(written).toEqual([0, 1, 2]);
});

it('debounces by id', async () => {
  const reindex = defineJob<{ title: string }>('reindex');
  const { jobs } = await start();
  for (const doc of [
    { id: 7, title: 'Draft' },
    { id: 7, title: 'Final' },
  ]) {
    await jobs.add(reindex, doc, { id: doc.id, ifPending: 'replace', delay: 200 });
  }
  await start({ providers: [handler(OnJob('reindex'), ({ title }) => title)] });
  expect(await jobs.result(reindex, 7)).toBe('Final');
});

it('says how a job ended', async () => {
  const { jobs } = await start();
  const { id } = await jobs.add(exportCsv, { report: 'sales' });
  await jobs.cancel(exportCsv, id);
  await expect(jobs.result(exportCsv, id)).rejects.toThrow(JobFailedError);
});
