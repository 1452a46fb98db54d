import { describe, expect, it } from '@jest/globals';
import { type DynamicModule, Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { ListProducer, OnListItem, RedisMqModule } from 'nestjs-redis-mq';
import { useCluster } from '../support/cluster.js';
import { useRedis } from '../support/redis.js';
import { useSentinel } from '../support/sentinel.js';
import { enableTls } from '../support/tls.js';
import { until } from '../support/until.js';

@Injectable()
class Mailer {
  readonly sent: string[] = [];

  @OnListItem('emails')
  send(address: string) {
    this.sent.push(address);
  }
}

async function expectDelivery(queues: DynamicModule) {
  const app = await Test.createTestingModule({ imports: [queues], providers: [Mailer] }).compile();
  await app.init();
  try {
    await app.get(ListProducer).push('emails', 'a@example.com');
    expect(await until(() => app.get(Mailer).sent[0])).toBe('a@example.com');
  } finally {
    await app.close();
  }
}

describe('Cluster', () => {
  const cluster = useCluster();

  it('needs one node to start from', async () => {
    const { host, port } = cluster.connection.cluster[0]!;
    const queues = RedisMqModule.forRoot({
      connection: { cluster: [{ host, port }] },
    });
    await expectDelivery(queues);
  });
});

describe('Sentinel', () => {
  const sentinel = useSentinel();

  it('finds the primary by its name', async () => {
    const { sentinels } = sentinel.connection;
    const queues = RedisMqModule.forRoot({
      connection: { name: 'queues', sentinels }, // [{ host, port }, ...]
      waitForReplicas: 1,
    });
    await expectDelivery(queues);
  });
});

describe('TLS', () => {
  const redis = useRedis();

  it('takes a private authority and a client certificate', async () => {
    const { ports, tls } = await enableTls(redis);
    const { ca, cert, key } = tls;
    const url = `rediss://127.0.0.1:${ports[0]}`;
    const queues = RedisMqModule.forRoot({
      connection: { url, tls: { ca, cert, key } }, // rediss://user:password@host:port
    });
    await expectDelivery(queues);
  });
});

describe('a password that rotates', () => {
  const redis = useRedis(['--requirepass', 'token']);
  const fetchToken = async () => 'token';

  it('comes from a provider', async () => {
    const [url, username] = [redis.url, 'default'];
    const queues = RedisMqModule.forRoot({
      connection: { url, credentials: async () => ({ username, password: await fetchToken() }) },
    });
    await expectDelivery(queues);
  });
});
