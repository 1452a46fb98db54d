import { createHash } from 'node:crypto';
import { defineJob } from 'nestjs-redis-mq';
import { z } from 'zod';

/** The scheduler judges the expression and the zone. */
export const timingSchema = z.strictObject(
  { cron: z.string().max(100), timeZone: z.string().trim().max(100).default('UTC') },
  'the body must be a JSON object with only "cron" and "timeZone", sent as Content-Type: application/json',
);

export type Timing = z.infer<typeof timingSchema>;

export interface DailyExport {
  tenant: string;
  timeZone: string;
}

/** A schedule's payload never changes, so this job works out the day and `throughId` of the export. */
export const dailyExportJob = defineJob<DailyExport>('daily-export', {
  key: ({ tenant }) => tenant,
});

/** A UUID of version 8 that is the same for every run of an occurrence. */
export const exportIdOf = (tenant: string, dueAt: Date): string =>
  createHash('sha256')
    .update(`${tenant} ${dueAt.toISOString()}`)
    .digest('hex')
    .replace(/^(.{8})(.{4})(.{3})(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
