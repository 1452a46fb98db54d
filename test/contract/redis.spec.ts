import { useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { checkStateAfterEach } from '../support/stored-state/after-each.js';
import { describeContract } from './suite.js';

const redis = useRedis();

describeContract(useApps(redis));
checkStateAfterEach(() => [redis.client]);
