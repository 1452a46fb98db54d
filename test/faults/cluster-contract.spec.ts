import { expect, it } from '@jest/globals';
import { RedisMqModule } from 'nestjs-redis-mq';
import { describeContract } from '../contract/suite.js';
import { range, useAppsOf } from '../support/app.js';
import { useCluster } from '../support/cluster.js';
import { checkStateAfterEach } from '../support/stored-state/after-each.js';
import { until } from '../support/until.js';

const cluster = useCluster();

describeContract(
  useAppsOf((options) => RedisMqModule.forRoot({ connection: cluster.connection, ...options })),
);
checkStateAfterEach(() => cluster.nodes.map(({ client }) => client));

it('hears nothing that was published before the Cluster was flushed', async () => {
  const [from, to] = cluster.nodes.map(({ client }) => client);
  const heard: string[] = [];
  const subscriber = to!.duplicate().on('message', (_, text) => heard.push(text));
  try {
    await subscriber.ping();
    for (const _ of range(20)) await from!.publish('news', 'old');
    await cluster.flush();
    await subscriber.subscribe('news');
    await from!.publish('news', 'new');
    await until(() => heard.includes('new'));
    expect(heard).toEqual(['new']);
  } finally {
    subscriber.disconnect();
  }
});
