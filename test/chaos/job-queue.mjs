// The job queues of the workload, on the built package.
import { defineJob } from 'nestjs-redis-mq';
import { settings } from './queues.mjs';
import { numberOf } from './workload.mjs';

/** Every finished job is kept, unless memory is tight: only default history gives way. */
export const job = defineJob('jobs', settings.maxmemory ? {} : { retention: false });

export const limitedJob = defineJob('limited-jobs', { retention: false });

export const endingOf = ({ payload, state, result }) => ({ n: numberOf(payload), state, result });
