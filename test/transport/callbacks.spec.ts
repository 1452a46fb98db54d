import { AsyncLocalStorage } from 'node:async_hooks';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { RequestTimeoutError, type RedisStreamsServer } from 'nestjs-redis-mq/transport';
import { map, of, Subject, take, tap } from 'rxjs';
import { gate, range } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { all, controller, useTransport, watch } from '../support/transport.js';
import { until } from '../support/until.js';

const redis = useRedis();
const { serve, connect } = useTransport(redis);
const quote = MessagePattern('quote');
const placed = EventPattern('placed');

const failures = {
  throws: (): void => {
    throw new Error('Broken');
  },
  rejects: (() => Promise.reject(new Error('Broken'))) as () => void,
};

describe.each(Object.entries(failures))('a callback that %s', (_, fail) => {
  it('in on() or status harms nothing, and is reported once', async () => {
    const faults: string[] = [];
    const listen = (side: Pick<RedisStreamsServer, 'on' | 'status'>) => {
      for (const name of ['handled', 'connection'] as const) side.on(name, fail);
      side.status.subscribe(fail);
      side.status.pipe(map(String)).subscribe({ next: fail });
      side.on('fault', ({ subject }) => (faults.push(subject), fail()));
    };
    await serve([controller(quote, (n) => n)], { requests: { concurrency: 1 } }, listen);
    const client = connect();
    listen(client);
    for (const n of range(3)) expect(await all(client.send('quote', n))).toEqual([n]);
    const count = (subject: string) => faults.filter((each) => each === subject).length;
    expect([count('An event listener'), count('A status listener')]).toEqual([5, 4]);
  });

  it('as the end hook does not fail an event that was handled', async () => {
    const told: string[] = [];
    await serve([controller(placed, () => {})], {}, (server) => {
      server.setOnProcessingEndHook(fail);
      for (const name of ['handled', 'retried', 'fault'] as const) {
        server.on(name, () => told.push(name));
      }
    });
    connect().emit('placed', 1);
    await until(() => told.length === 2);
    expect(told.toSorted()).toEqual(['fault', 'handled']);
  });
});

describe('the async context', () => {
  const user = new AsyncLocalStorage<string>();

  it("of a reply, an error and the client's serializers is the caller's own", async () => {
    const answer = (name: string) => (name === 'c' ? Promise.reject(new Error()) : of(name, name));
    await serve([controller(quote, answer)]);
    const seen: Record<string, Set<unknown>> = {};
    const note = (name: string) => (seen[name] ??= new Set()).add(user.getStore());
    const client = connect({
      serializer: { serialize: (packet) => (note(packet.data), packet) },
      deserializer: { deserialize: (packet) => (note(packet.response ?? 'c'), packet) },
    });
    const call = (pattern: string, name: string) =>
      new Promise((resolve) => {
        const end = () => resolve(note(name));
        client.send(pattern, name).subscribe({ next: () => note(name), error: end, complete: end });
      });
    const unanswered = user.run('d', call, 'nobody', 'd');
    await Promise.all(['a', 'b', 'c'].map((name) => user.run(name, call, 'quote', name)));
    await call('quote', 'none');
    await user.run('closer', () => client.close());
    await unanswered;
    for (const name of 'abcd') expect(seen[name]).toEqual(new Set([name]));
    expect(seen.none).toEqual(new Set([undefined]));
  });

  it('of listeners is clean', async () => {
    const seen = new Set<unknown>();
    const note = () => void seen.add(user.getStore());
    const client = connect({ maxMessageSize: 1 });
    client.on('connection', note);
    client.on('error', note);
    client.status.pipe(tap(note)).subscribe(note);
    await user.run('first', async () => {
      await expect(all(client.emit('placed', 1))).rejects.toThrow();
      await client.close();
    });
    expect(seen).toEqual(new Set([undefined]));
  });

  it("of the server's serializers and hooks is the message's own", async () => {
    const shared = new Subject();
    const before: unknown[] = [];
    const serialized: unknown[] = [];
    const handle = (name: string) =>
      name === 'a' ? shared.pipe(take(1)) : (shared.next('a'), name);
    const options = {
      deserializer: { deserialize: (packet) => (before.push(user.getStore()), packet) },
      serializer: {
        serialize: (packet) => (serialized.push([packet.response, user.getStore()]), packet),
      },
    };
    let count = 0;
    await user.run('main', serve, [controller(quote, handle)], options, (server) =>
      server.setOnProcessingStartHook((_, __, done) => {
        before.push(user.getStore());
        user.enterWith('ab'[count++]!);
        void done();
      }),
    );
    const client = connect();
    const first = all(client.send('quote', 'a'));
    await until(() => shared.observed);
    await Promise.all([first, all(client.send('quote', 'b'))]);
    expect(before).toEqual(Array(4).fill(undefined));
    expect(serialized.toSorted()).toEqual([
      ['a', 'a'],
      ['b', 'b'],
    ]);
  });
});

describe.each(['deserializer', 'start hook', 'serializer', 'end hook'])(
  'a %s that hangs',
  (place) => {
    async function serveHanging(on: MethodDecorator, options: object) {
      const { open, opened } = gate();
      const handled: string[] = [];
      let hasHung = false;
      const hang = async (here: string) => {
        if (here !== place || hasHung) return;
        hasHung = true;
        await opened;
      };
      const hanging = {
        shutdownTimeout: 60_000,
        deserializer: { deserialize: (packet) => hang('deserializer').then(() => packet) },
        serializer: { serialize: (packet) => hang('serializer').then(() => packet) },
      };
      const handle = (data: string) => (handled.push(data), data);
      await serve([controller(on, handle)], { ...hanging, ...options }, (server) => {
        server.setOnProcessingStartHook((_, __, done) => void hang('start hook').then(done));
        server.setOnProcessingEndHook((() => hang('end hook')) as () => void);
      });
      const late = /deserializer|start/.test(place) ? [] : ['first'];
      return { open, handled, right: [...late, 'second', 'third'] };
    }

    it('holds no slot past the timeout of an event, and starts no handler late', async () => {
      const events = { concurrency: 1, timeout: 200, attempts: 1 };
      const { open, handled, right } = await serveHanging(placed, { events });
      const client = connect();
      for (const data of ['first', 'second']) client.emit('placed', data);
      await until(() => handled.includes('second'));
      open();
      client.emit('placed', 'third');
      await until(() => handled.includes('third'));
      expect(handled).toEqual(right);
    });

    it('holds no slot past the timeout of a request, and starts no handler late', async () => {
      const { open, handled, right } = await serveHanging(quote, { requests: { concurrency: 1 } });
      const first = watch(connect({ timeout: 1_000 }).send('quote', 'first'));
      await until(() => first.isComplete || first.error instanceof RequestTimeoutError);
      const client = connect({ timeout: 10_000 });
      await all(client.send('quote', 'second'));
      open();
      await all(client.send('quote', 'third'));
      expect(handled).toEqual(right);
    });
  },
);

describe("under the runner's fake timers", () => {
  afterEach(() => void jest.useRealTimers());

  it.each(['before the start', 'after the start', 'after a request'])(
    'turned on %s, sends are answered and close() ends',
    async (moment) => {
      const fakeIf = (now: string) => now === moment && jest.useFakeTimers();
      const { open, opened } = gate();
      fakeIf('before the start');
      const { app } = await serve([controller(quote, (n) => of(n, n)), controller(placed, open)]);
      const client = connect();
      fakeIf('after the start');
      expect(await all(client.send('quote', 1))).toEqual([1, 1]);
      fakeIf('after a request');
      expect(await all(client.send('quote', 2))).toEqual([2, 2]);
      await all(client.emit('placed', 1));
      await opened;
      await Promise.all([app.close(), client.close()]);
    },
  );

  it('a request times out, and close() ends', async () => {
    jest.useFakeTimers();
    const client = connect({ timeout: 100 });
    await expect(all(client.send('quote', 1))).rejects.toThrow(RequestTimeoutError);
    await client.close();
  });
});
