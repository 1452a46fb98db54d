// One suite on both transports. docs/transport.md lists what it shows.
import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import type { INestMicroservice } from '@nestjs/common';
import { type ClientProxy, ClientsModule, Transport } from '@nestjs/microservices';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-mq/transport';
import { firstValueFrom } from 'rxjs';
import { startRedis, type RedisServer } from '../../scripts/redis-server.mjs';
import { range } from '../support/app.js';
import { all, createService, watch } from '../support/transport.js';
import { controllers, RESULTS, trail } from '../support/transport-controllers.js';
import { until } from '../support/until.js';

const INTERNAL = { status: 'error', message: 'Internal server error' };

let redis: RedisServer;
beforeAll(async () => void (redis = await startRedis()));
afterAll(() => redis.stop());
beforeEach(() => void trail.splice(0));

const nests = (options: object) => ({
  transport: Transport.REDIS as const,
  options: { host: '127.0.0.1', port: redis.port, ...options },
});

const transports = {
  "Nest's Redis transport": { server: nests, client: nests },
  'the streams transport': {
    server: (options: object) => ({
      strategy: new RedisStreamsServer({ connection: redis.url, group: 'shop', ...options }),
    }),
    client: (options: object) => ({
      customClass: RedisStreamsClient,
      options: { connection: redis.url, ...options },
    }),
  },
};

describe.each(Object.entries(transports))('on %s', (_, transport) => {
  function useService(serverOptions = {}, clientOptions = {}) {
    const service = {} as { app: INestMicroservice; client: ClientProxy };
    beforeAll(async () => {
      const clients = ClientsModule.register([
        { name: 'SHOP', ...transport.client(clientOptions) },
      ]);
      const metadata = { imports: [clients], controllers };
      service.app = (await createService(metadata, transport.server(serverOptions))).app;
      await service.app.listen();
      service.client = service.app.get('SHOP');
    });
    afterAll(() => service.app.close());
    return service;
  }

  describe('as it comes', () => {
    const service = useService();
    const send = (pattern: unknown, data: unknown) => all(service.client.send(pattern, data));

    it('matches object patterns in any key order, numbers and lists of patterns', async () => {
      expect(await send({ cmd: 'sum', role: 'math' }, [1, 2, 3])).toEqual([6]);
      expect(await send(7, 'seven')).toEqual(['seven']);
    });

    it('gives each of many callers its own reply', async () => {
      const replies = await Promise.all(range(1_200).map((n) => send('echo', n)));
      expect(replies.flat()).toEqual(range(1_200));
    });

    it('sends once for each subscription, and not without one', async () => {
      service.client.send('echo', 'never');
      const request = service.client.send('echo', 'twice');
      await all(request);
      await all(request);
      expect(trail).toEqual(['twice', 'twice']);
    });

    const throughJson: [string, unknown][] = [
      ['false', false],
      ['zero', 0],
      ['empty', ''],
      ['date', '1970-01-01T00:00:00.000Z'],
      ['buffer', { type: 'Buffer', data: [104, 105] }],
      ['lossy', { nan: null, map: {}, holes: [null] }],
      ['large', 2 ** 60],
      ['lookalike', RESULTS.lookalike],
    ];

    it.each(throughJson)('passes %s through JSON, both ways', async (name, expected) => {
      await send('echo', RESULTS[name]);
      expect(trail).toEqual([expected]);
      expect(await send('result', name)).toEqual([expected]);
    });

    it('replies with null, and only completes for undefined', async () => {
      expect(await send('result', 'null')).toEqual([null]);
      expect(await send('result', 'undefined')).toStrictEqual([]);
    });

    it('refuses what cannot be sent', async () => {
      await expect(send('echo', undefined)).rejects.toThrow('invalid data or message pattern');
      await expect(send('echo', 1n)).rejects.toThrow('BigInt');
      await expect(all(service.client.emit('order.placed', 1n))).rejects.toThrow('BigInt');
      await expect(send('result', 'bigint')).rejects.toEqual(INTERNAL);
    });

    it.each([
      ['quick', [1, 2, 3]],
      ['slow', [0, 1, 2]],
      ['gaps', [1, undefined, null, 2]],
      ['empty', []],
    ])('streams a reply: %s', async (kind, values) => {
      expect(await send('stream', kind)).toEqual(values);
    });

    it('gives the values of a stream before its error', async () => {
      const seen = watch(service.client.send('stream', 'failing'));
      expect(await until(() => seen.error)).toEqual({ status: 'error', message: 'No such order' });
      expect(seen.values).toEqual([1, 2]);
    });

    it.each([
      ['text', { status: 'error', message: 'No such order' }],
      ['object', { code: 404, reason: 'gone' }],
      ['plain', INTERNAL],
      ['http', INTERNAL],
    ])('answers a request that throws: %s', async (kind, error) => {
      await expect(send('fail', kind)).rejects.toEqual(error);
      expect(trail).toEqual([kind]);
    });

    it("gives a RedisContext, with the dispatch hook's metadata", async () => {
      service.client.setOnDispatchHook((packet) => (packet.metadata = { tenant: 'acme' }));
      expect(await send('context', { id: '7' })).toEqual([
        { id: 7, isRedis: true, channel: 'context', metadata: { tenant: 'acme' } },
      ]);
    });

    const steps = ['guard (rpc)', 'interceptor', 'pipe', 'handler'];

    it('runs each enhancer once for a request', async () => {
      expect(await send('enhanced', 'fine')).toEqual([{ result: 'fine' }]);
      expect(trail.splice(0)).toEqual(steps);
      await expect(send('enhanced', 'too far')).rejects.toEqual({ reworded: 'too far' });
      expect(trail).toEqual([...steps, 'filter']);
    });

    it('runs each enhancer once for an event', async () => {
      service.client.emit('enhanced.event', 'fine');
      await until(() => trail.includes('handler'));
      expect(trail).toEqual(steps);
    });

    it('answers for a guard that refuses, a filter that recovers and one that breaks', async () => {
      const forbidden = { status: 'error', message: 'Forbidden resource' };
      await expect(send('enhanced', 'intruder')).rejects.toEqual(forbidden);
      expect(await send('enhanced', 'recover')).toEqual(['recovered']);
      await expect(send('enhanced', 'break')).rejects.toEqual(INTERNAL);
    });

    it('makes a request-scoped controller for each request', async () => {
      for (const data of ['a', 'b']) {
        expect(await send('scoped', data)).toEqual([{ calls: 1, pattern: 'scoped', data }]);
      }
    });

    it('gives an event to every handler of its pattern', async () => {
      expect(await all(service.client.emit('order.placed', { id: 1 }))).toEqual([undefined]);
      await until(() => trail.length === 2);
      expect(trail).toEqual([
        ['bill', { id: 1 }],
        ['ship', { id: 1 }],
      ]);
    });

    it('takes emit on a @MessagePattern, and send on an @EventPattern', async () => {
      service.client.emit('echo', 'emitted');
      await until(() => trail.includes('emitted'));
      expect(await send({ event: 'ping' }, 1)).toEqual(['pong']);
    });

    it('reports its status', async () => {
      await service.client.connect();
      expect(await firstValueFrom(service.client.status)).toBe('connected');
      expect(await firstValueFrom(service.app.status)).toBe('connected');
    });

    it('fails waiting requests on close, and connects again on the next use', async () => {
      await send('echo', 1);
      const seen = watch(service.client.send('nobody.has.this', 1));
      await send('echo', 2);
      await service.client.close();
      expect(seen.error.message).toBe('Connection closed');
      expect(await send('echo', 3)).toEqual([3]);
    });
  });

  describe('with custom serializers', () => {
    const channels: string[] = [];
    const wrap = { serialize: (packet) => ({ sealed: btoa(JSON.stringify(packet)) }) };
    const unwrap = {
      async deserialize({ sealed }, options) {
        if (options) channels.push(options.channel);
        return JSON.parse(atob(sealed));
      },
    };
    const options = { serializer: wrap, deserializer: unwrap };
    const service = useService(options, options);

    it('carries requests, replies, errors and events', async () => {
      const { client } = service;
      expect(await all(client.send('stream', 'quick'))).toEqual([1, 2, 3]);
      await expect(all(client.send('fail', 'object'))).rejects.toMatchObject({ code: 404 });
      client.emit({ event: 'ping' }, 'sealed');
      await until(() => trail.includes('sealed'));
      expect(channels).toEqual(['stream', 'fail', '{"event":"ping"}']);
    });
  });
});
