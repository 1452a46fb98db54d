import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { afterEach, describe, expect, it } from '@jest/globals';
import {
  OnChannel,
  OnListItem,
  OnStreamMessage,
  RedisMqModule,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { handler, range, useAppsOf } from '../support/app.js';
import { useCli } from '../support/cli.js';
import { startNode, stopNode } from '../support/cluster.js';
import { untilState, working } from '../support/jobs.js';
import { startProxy } from '../support/proxy.js';
import { useRedis } from '../support/redis.js';
import { useSentinel } from '../support/sentinel.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { until } from '../support/until.js';
import { startWorker } from '../support/worker.js';

// Each rule of a hosted service is imitated here, with an ACL, a setting or a proxy.

const start = useAppsOf((options) => RedisMqModule.forRoot({ connection: redis.url, ...options }));
const redis = useRedis(['--enable-protected-configs', 'yes']);
const cli = useCli(redis);
const durable = sources.filter(({ target }) => target);
const MIB = 1024 * 1024;

const cleanUps: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).toReversed()) await cleanUp();
});

async function configure(name: string, value: string) {
  const [, before] = (await redis.client.config('GET', name)) as string[];
  await redis.client.config('SET', name, value);
  const restore = () => redis.client.config('SET', name, before!);
  cleanUps.push(restore);
  return restore;
}

async function proxied(options: Parameters<typeof startProxy>[1]) {
  const proxy = await startProxy(redis, options);
  cleanUps.push(() => proxy.close());
  return proxy;
}

describe.each([
  ['NOREPLICAS', () => configure('min-replicas-to-write', '1')],
  [
    'MISCONF',
    async () => {
      const restore = await configure('save', '3600 1');
      // A folder cannot be replaced by the snapshot.
      await configure('dbfilename', '.');
      await redis.client.bgsave();
      await until(async () => (await redis.client.info()).includes('bgsave_status:err'));
      return restore;
    },
  ],
])('an outage of writes by %s', (code, begin) => {
  it('lets the app start, publish and look, while sends wait', async () => {
    const before = await start({
      providers: [
        handler(OnStreamMessage('orders', { group: 'g' }), () =>
          Promise.reject(new UnrecoverableError('No')),
        ),
      ],
    });
    await before.streams.add('orders', 1);
    const { id } = await before.jobs.add('work', 1, { delay: 1 });
    await before.delayed.schedule('later', 1, { delay: 600_000 });
    await untilStats(before, { stream: 'orders', group: 'g' }, { dead: 1 });
    await before.close();
    const end = await begin();

    const seen: unknown[] = [];
    const note = (payload) => void seen.push(payload);
    const app = await start({
      options: { sendTimeout: 60_000 },
      providers: [handler(OnListItem('jobs'), note), handler(OnChannel('news'), note)],
    });
    const sending = app.lists.push('jobs', 'item');
    expect(await app.channels.publish('news', 'news')).toBe(1);
    expect((await cli.json('stats')).map(({ name }) => name)).toEqual(['later', 'orders', 'work']);
    expect(await app.admin.deadLetters({ stream: 'orders', group: 'g' })).toHaveLength(1);
    expect(await app.admin.peek({ delayed: 'later' }, { state: 'scheduled' })).toHaveLength(1);
    expect(await app.jobs.get('work', id)).toMatchObject({ payload: 1 });
    expect(await cli.run('doctor')).toMatchObject({
      code: 4,
      out: expect.stringContaining(`takes no writes (${code})`),
    });
    expect(app.logs.join()).toContain(code);
    expect(seen).toEqual(['news']);

    await end();
    await sending;
    await until(() => seen.includes('item'));
  });
});

it('works where a script must name a key', async () => {
  const refusal =
    "return redis.error_reply('ERR Lua scripts without any input keys are not supported')";
  let refusals = 0;
  const proxy = await proxied({
    rewrite: (request) =>
      request.replace(/\$7\r\nevalsha\r\n\$40\r\n\w+\r\n(?=\$1\r\n0\r\n)/g, () => {
        refusals++;
        return `$4\r\neval\r\n$${refusal.length}\r\n${refusal}\r\n`;
      }),
  });
  const heard: unknown[] = [];
  const app = await start({
    options: { connection: proxy.url },
    providers: [handler(OnChannel('news'), (text) => heard.push(text))],
  });
  await app.channels.publish('news', 'hello');
  await until(() => heard.length > 0);
  expect(refusals).toBe(1);
});

it('refuses at start-up a server that cannot run the scripts', async () => {
  await redis.client.script('FLUSH');
  const proxy = await proxied({ rewrite: (request) => request.replaceAll('#!lua', '#?lua') });
  await expect(start({ options: { connection: proxy.url } })).rejects.toThrow(
    "cannot run the library's Lua scripts",
  );
});

it('waits on many streams behind a proxy that spreads keys over slots', async () => {
  const node = await startNode({ args: ['--cluster-enabled', 'yes'] });
  cleanUps.push(() => stopNode(node));
  await node.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await until(async () => (await node.client.cluster('INFO')).includes('cluster_state:ok'));
  const seen: unknown[] = [];
  const app = await start({
    options: { connection: node.server.url },
    providers: ['a', 'b'].map((name) =>
      handler(OnStreamMessage(name, { group: 'g', name }), (n) => seen.push(n)),
    ),
  });
  await until(async () => (await node.client.info('clients')).includes('blocked_clients:2'));
  await Promise.all(['a', 'b'].map((name) => app.streams.add(name, name)));
  await until(() => seen.length === 2);
  await app.close();
  expect(app.logs).toEqual([]);
});

describe('presence', () => {
  const presences = async () =>
    (await redis.client.pubsub('CHANNELS', 'mq:presence:*')) as string[];

  it('outlasts the idle timeout of a proxy, so that a stalled worker keeps its message', async () => {
    const taken: unknown[] = [];
    const app = await start({ providers: [handler(OnListItem('jobs'), (n) => taken.push(n))] });
    app.workers.pauseAll();
    const proxy = await proxied({ idleTimeout: 12_000 });
    const handlers = [{ on: 'list' as const, source: 'jobs', act: { block: 7_000 } }];
    const worker = await startWorker({ options: { connection: proxy.url }, handlers });
    cleanUps.push(() => worker.kill());
    await until(
      async () =>
        String(await redis.client.client('LIST')).match(/age=([89]|\d\d+) .* sub=1 /g)?.length ===
        2,
    );
    await redis.client.lpush('jobs', 1);
    await until(() => worker.runs('started').length > 0);
    app.workers.resumeAll();
    await untilStats(app, { list: 'jobs' });
    expect(taken).toEqual([]);
  });

  it('comes back after Redis has refused it for a while', async () => {
    await redis.client.call(
      'ACL',
      'SETUSER',
      'passing',
      'on',
      '>secret',
      '~*',
      '&*',
      '+@all',
      '-subscribe',
    );
    const connection = { url: redis.url, username: 'passing', password: 'secret' };
    await start({ options: { connection }, providers: [handler(OnListItem('jobs'), () => {})] });
    expect(await presences()).toEqual([]);
    await redis.client.call('ACL', 'SETUSER', 'passing', '+subscribe');
    await until(async () =>
      (await redis.client.hvals('jobs:mq{jobs}:workers')).join().includes('mq:presence:'),
    );
    expect(await presences()).toHaveLength(1);
  });
});

it('holds no more than 1,000 entries for a consumer', async () => {
  const api = await start();
  await api.streams.addMany('orders', range(30_000));
  let most = 0;
  const note = (n: number) => {
    if (n % 100 === 0)
      void redis.client
        .xpending('orders', 'g')
        .then(([count]) => (most = Math.max(most, count as number)));
  };
  await start({
    providers: [handler(OnStreamMessage('orders', { group: 'g', concurrency: 100 }), note)],
  });
  await untilStats(api, { stream: 'orders', group: 'g' });
  expect(most).toBeGreaterThan(0);
  expect(most).toBeLessThanOrEqual(1_000);
});

it('takes over entries that XNACK has left with no consumer', async () => {
  // No server here has XNACK. So a consumer whose name is empty holds the entry, and Lua is not told of it.
  const hiding = `local redis = setmetatable({}, { __index = redis })
    for _, name in ipairs({ 'call', 'pcall' }) do
      local real = redis[name]
      redis[name] = function(...)
        local reply, command = real(...), { ... }
        local all = command[2] == 'CONSUMERS' and reply or command[1] == 'XPENDING' and #command == 3 and reply[4] or {}
        for i = #all, 1, -1 do if all[i][1] == '' or all[i][2] == '' then table.remove(all, i) end end
        return reply
      end
    end\n`;
  await redis.client.script('FLUSH');
  const proxy = await proxied({
    rewrite: (request) =>
      request.replace(
        /\$(\d+)\r\n(#!lua.*\n)/g,
        (_, size, shebang) => `$${+size + hiding.length}\r\n${shebang}${hiding}`,
      ),
  });
  await redis.client.xgroup('CREATE', 'orders', 'g', '0', 'MKSTREAM');
  await redis.client.xadd('orders', '*', 'mq1:json', '7');
  await redis.client.xreadgroup('GROUP', 'g', '', 'STREAMS', 'orders', '>');
  const seen: unknown[] = [];
  const on = OnStreamMessage('orders', { group: 'g', lease: 600_000 });
  const app = await start({
    options: { connection: proxy.url },
    providers: [handler(on, (n) => seen.push(n))],
  });
  await untilStats(app, { stream: 'orders', group: 'g' });
  expect(seen).toEqual([7]);
  await app.close();
  await redis.client.script('FLUSH');
});

describe('a message that is too large for the server', () => {
  const large = 'x'.repeat(2 * MIB);

  it.each(sources)('is refused alone under proto-max-bulk-len, for $title', async (source) => {
    await configure('proto-max-bulk-len', '1mb');
    const app = await start();
    const results = await Promise.allSettled([1, large, 2].map((each) => source.send(app, each)));
    const reason = {
      message: expect.stringContaining('proto-max-bulk-len'),
      mayHaveBeenStored: false,
    };
    expect(results).toMatchObject([{ status: 'fulfilled' }, { reason }, { status: 'fulfilled' }]);
    expect(app.logs).toEqual([]);
  });

  it('is warned of, with the settings to raise, where the server does not tell its limits', async () => {
    const api = await start();
    await api.lists.push('work', large);
    const restore = await configure('client-output-buffer-limit', 'normal 1mb 0 0');
    await redis.client.acl('SETUSER', 'narrow', 'on', '>secret', '~*', '&*', '+@all', '-config');
    const seen: unknown[] = [];
    const app = await start({
      options: { connection: { url: redis.url, username: 'narrow', password: 'secret' } },
      providers: [handler(OnListItem('work'), (each) => void seen.push(each))],
    });
    await until(() => app.logs.some((line) => line.includes('client-output-buffer-limit')));
    await restore();
    await until(() => seen[0] === large);
  });

  it.each(['proto-max-bulk-len', 'client-query-buffer-limit'])(
    'fails with an error that names %s, where the server does not tell its limits',
    async (setting) => {
      await configure(setting, '1mb');
      await redis.client.acl('SETUSER', 'narrow', 'on', '>secret', '~*', '&*', '+@all', '-config');
      const connection = { url: redis.url, username: 'narrow', password: 'secret' };
      const app = await start({ options: { connection, sendTimeout: 1_000 } });
      await expect(app.lists.push('work', large)).rejects.toThrow(setting);
      expect(await redis.client.exists('work')).toBe(0);
    },
  );

  it('is found out once the server allows CONFIG GET', async () => {
    await configure('client-query-buffer-limit', '1mb');
    await redis.client.acl('SETUSER', 'narrow', 'on', '>secret', '~*', '&*', '+@all', '-config');
    const connection = { url: redis.url, username: 'narrow', password: 'secret' };
    const api = await start();
    const app = await start({ ...working(() => large), options: { connection } });
    const { id } = await api.jobs.add('work', 1);
    await until(() => app.logs.some((line) => line.includes('allow CONFIG GET')));
    await redis.client.acl('SETUSER', 'narrow', '+config|get');
    expect((await untilState(api, id, 'completed')).error).toContain('client-query-buffer-limit');
  });

  it('completes its job without it if it is a result', async () => {
    await configure('client-query-buffer-limit', '1mb');
    const app = await start(working((isLarge) => (isLarge ? large : 'small'), { concurrency: 2 }));
    const [failing, other] = await app.jobs.addMany('work', [true, false]);
    expect((await untilState(app, failing!.id, 'completed')).error).toContain(
      'client-query-buffer-limit',
    );
    expect(await app.jobs.result('work', other!.id)).toBe('small');
  });

  it.each(durable)(
    'dies alone, and whole, under client-output-buffer-limit, for $title',
    async (source) => {
      const restore = await configure('client-output-buffer-limit', 'normal 1mb 0 0');
      const api = await start();
      const medium = 'y'.repeat(MIB / 2);
      for (const each of [1, large, medium, medium, medium, 2]) await source.send(api, each);
      const seen = new Set<unknown>();
      await start({
        providers: [handler(source.on({ concurrency: 10 }), (each) => void seen.add(each))],
      });
      await untilStats(api, source.target!, { dead: 1 });
      expect(seen).toEqual(new Set([1, medium, 2]));
      await restore();
      const [letter] = await api.admin.deadLetters(source.target!);
      expect(letter!.error).toContain('client-output-buffer-limit');
      expect(letter!.payload === large).toBe(true);
    },
  );
});

describe('Sentinel', () => {
  const sentinel = useSentinel();

  it('passes over one that accepts and never answers', async () => {
    const silent = createServer((socket) => socket.on('error', () => {}).resume()).listen(
      0,
      '127.0.0.1',
    );
    await once(silent, 'listening');
    cleanUps.push(() => silent.close());
    const { name, sentinels } = sentinel.connection;
    const connection = {
      name,
      sentinels: [
        { host: '127.0.0.1', port: (silent.address() as AddressInfo).port },
        ...sentinels,
      ],
    };
    const seen: unknown[] = [];
    const app = await start({
      options: { connection },
      providers: [handler(OnListItem('jobs'), (n) => seen.push(n))],
    });
    await app.lists.push('jobs', 1);
    await sentinel.primary.client.client('KILL', 'TYPE', 'normal');
    await app.lists.push('jobs', 2);
    await until(() => seen.includes(2));
    await app.close();
  });
});
