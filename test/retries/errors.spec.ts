import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import { BadRequestException, HttpException, UseGuards } from '@nestjs/common';
import { EventPattern, RpcException } from '@nestjs/microservices';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import {
  InvalidPayloadError,
  OnListItem,
  PostponeError,
  UnrecoverableError,
} from 'nestjs-redis-mq';
import { RedisMqTracingModule } from 'nestjs-redis-mq/opentelemetry';
import { handler, range, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { sources } from '../support/sources.js';
import { untilStats } from '../support/stats.js';
import { controller, useTransport } from '../support/transport.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const { serve, connect } = useTransport(redis);
const jobs = { list: 'jobs' };

const SECRET = 'hunter2';
const errorWith = (message: string, properties: object) =>
  Object.assign(new Error(message), { config: { url: SECRET }, ...properties });
const refused = () =>
  Object.assign(new AggregateError([errorWith('v6 refused', {}), new Error('v4 refused')]), {
    code: 'ECONNREFUSED',
  });
const unreadable = <Target extends object>(target: Target, ...names: string[]): Target => {
  const get = () => {
    throw target;
  };
  for (const name of names) Object.defineProperty(target, name, { get, enumerable: true });
  return target;
};
const revoked = () => {
  const { proxy, revoke } = Proxy.revocable(new Error('gone'), {});
  revoke();
  return proxy;
};
const cyclic = (value: any, name: string, wrap = (self) => self) =>
  Object.assign(value, { [name]: wrap(value) });
const postponed = (delay: unknown) => Object.assign(new PostponeError(1), { delay });

const SHAPES: [title: string, make: () => unknown, reason: string][] = [
  ['an error with secrets', () => errorWith('no', { cause: { url: SECRET } }), 'no'],
  ['an AggregateError', refused, 'ECONNREFUSED: v6 refused; v4 refused'],
  ['one with a message', () => new AggregateError(['a', 'b'], 'All failed'), 'All failed: a; b'],
  ['an RpcException of text', () => new RpcException('gone'), 'gone'],
  [
    'an RpcException of an object',
    () => new RpcException({ code: 404, why: errorWith('gone', {}), token: SECRET }),
    'Rpc Exception: { code: 404, why: gone, token: [hidden] }',
  ],
  [
    'an RpcException of an error',
    () => new RpcException(refused()),
    'ECONNREFUSED: v6 refused; v4 refused',
  ],
  [
    'an HttpException of an object',
    () => new HttpException({ errors: { to: ['taken'] } }, 409),
    "Http Exception: { errors: { to: [ 'taken' ] } }",
  ],
  ['a list of faults', () => new BadRequestException(['a', 'b']), 'Bad Request Exception: a; b'],
  ['only a code', () => errorWith('', { code: 'EPIPE' }), 'EPIPE'],
  ['only a cause', () => new Error('', { cause: errorWith('deep', {}) }), 'deep'],
  [
    'a chain of causes',
    () => new Error('Not sent', { cause: new TypeError('fetch failed', { cause: refused() }) }),
    'Not sent: fetch failed: ECONNREFUSED: v6 refused; v4 refused',
  ],
  [
    'a cause that it quotes',
    () => new Error('no: why', { cause: errorWith('why', {}) }),
    'no: why',
  ],
  ['a cause of text', () => new Error('no', { cause: 'why' }), 'no: why'],
  ['a cause with a code', () => new Error('no', { cause: { code: 7, url: SECRET } }), 'no: 7'],
  ['only a name', () => new TypeError(), 'TypeError'],
  ['a refusal as the cause', () => new Error('', { cause: new InvalidPayloadError('Bad') }), 'Bad'],
  ['a message that is an object', () => errorWith('', { message: { n: 1 } }), '{ n: 1 }'],
  ['a plain object', () => ({ status: 'error', n: 1n }), "{ status: 'error', n: 1n }"],
  ['an object with no prototype', () => Object.assign(Object.create(null), { n: 1 }), '{ n: 1 }'],
  ['a string', () => 'no', 'no'],
  ['an empty string', () => '', "''"],
  ['null', () => null, 'null'],
  ['undefined', () => undefined, 'undefined'],
  ['a symbol', () => Symbol('no'), 'Symbol(no)'],
  ['an error of another realm', () => runInNewContext('new AggregateError([Error("far")])'), 'far'],
  ['a frozen error', () => Object.freeze(refused()), 'ECONNREFUSED: v6 refused; v4 refused'],
  ['an unreadable message', () => unreadable(errorWith('', { code: 7 }), 'message'), '7'],
  [
    'other unreadable parts',
    () => unreadable(new Error('no'), 'stack', 'cause', 'code', 'constructor'),
    'no',
  ],
  ['an unreadable name', () => unreadable(new Error('no'), 'name'), 'no'],
  ['a revoked Proxy', revoked, '[a value that cannot be read]'],
  ['a revoked cause', () => new Error('no', { cause: revoked() }), 'no'],
  ['its own cause', () => cyclic(new Error('no'), 'cause'), 'no'],
  ['a cyclic object', () => cyclic({}, 'a'), '{ a: { a: { a: { a: … } } } }'],
  ['a huge array', () => range(1e6), '[ 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, … ]'],
  ['half a surrogate pair', () => new Error('a\ud83d'), 'a\ufffd'],
  ['a delay of NaN', () => postponed(NaN), 'PostponeError needs a delay of 0 ms or more, not NaN.'],
  ['a bigint delay', () => postponed(1n), 'PostponeError needs a delay of 0 ms or more, not 1n.'],
  ['an unreadable delay', () => unreadable(new PostponeError(1), 'delay'), 'Postponed for 1 ms'],
];

const throwing = (make: () => unknown) => () => {
  throw make();
};

describe('the reason for a failure', () => {
  it.each(SHAPES)('is in the dead letter, log and span for %s', async (_, make, reason) => {
    const spans = new InMemorySpanExporter();
    const spanProcessors = [new SimpleSpanProcessor(spans)];
    const tracerProvider = new NodeTracerProvider({ spanProcessors });
    const app = await start({
      imports: [RedisMqTracingModule.forRoot({ tracerProvider })],
      providers: [handler(OnListItem('jobs', { attempts: 2, backoff: 0 }), throwing(make))],
    });
    await redis.client.lpush('jobs', 1);
    await until(() => app.logs.length === 2);

    const letters = await app.admin.deadLetters(jobs);
    expect(letters).toMatchObject([{ error: reason, attempts: 2 }]);
    expect(letters[0]!.stack).toContain(reason);
    for (const line of app.logs) expect(line).toContain(`: ${reason}`);
    const told = spans.getFinishedSpans().map(({ status, events }) => ({ status, events }));
    expect(told).toMatchObject(range(2).map(() => ({ status: { message: reason } })));
    expect(JSON.stringify([letters, app.logs, told])).not.toContain(SECRET);
  });

  it('is kept for a retry, whose listener and backoff get the error itself', async () => {
    const error = refused();
    const given: unknown[] = [];
    const backoff = (_: number, cause: Error) => (given.push(cause), 60_000);
    const on = OnListItem('jobs', { backoff });
    const app = await start({ providers: [handler(on, () => Promise.reject(error))] });
    await app.lists.push('jobs', 1);
    const event = await until(() => app.events.find((each) => each.type === 'retried'));
    expect(event.error).toBe(error);
    expect(given[0]).toBe(error);
    expect(await app.admin.peek(jobs, { state: 'retrying' })).toMatchObject([
      { error: 'ECONNREFUSED: v6 refused; v4 refused' },
    ]);
  });

  it('is cut short, and that of each cause is in the stack', async () => {
    const errors = [new Error('😀'.repeat(1e6)), new Error('fetch failed', { cause: refused() })];
    const on = OnListItem('jobs', { attempts: 1 });
    const app = await start({ providers: [handler(on, (n) => Promise.reject(errors[n]))] });
    await app.lists.pushMany('jobs', [0, 1]);
    await untilStats(app, jobs, { dead: 2 });
    const letters = await app.admin.deadLetters(jobs);
    const [huge, caused] = [0, 1].map((n) => letters.find(({ payload }) => payload === n)!);
    expect([huge!.error.length, huge!.stack.length]).toEqual([4_000, 16_000]);
    expect(caused!.stack).toContain('Caused by: AggregateError: ECONNREFUSED: v6 refused');
  });

  it('is what a guard refused with', async () => {
    const Handlers = handler(OnListItem('jobs'), () => {});
    UseGuards({ canActivate: throwing(() => new RpcException({ role: 'guest' })) })(Handlers);
    const app = await start({ providers: [Handlers] });
    await app.lists.push('jobs', 1);
    await untilStats(app, jobs, { dead: 1 });
    expect((await app.admin.deadLetters(jobs))[0]!.error).toContain("{ role: 'guest' }");
  });
});

describe('a handler that throws each shape in turn goes on to the next message', () => {
  const throwShape = (n: number) => throwing(SHAPES[n]![1])();
  const durable = sources.filter(({ title }) => /^a (stream group|delayed set)$/.test(title));

  it.each(durable)('on $title', async (source) => {
    const app = await start({ providers: [handler(source.on({ attempts: 1 }), throwShape)] });
    for (const n of SHAPES.keys()) await source.send(app, n);
    await untilStats(app, source.target!, { dead: SHAPES.length });
    for (const { payload, error } of await app.admin.deadLetters(source.target!))
      expect(error).toBe(SHAPES[payload as number]![2]);
  });

  it('on a channel', async () => {
    const channel = sources.find(({ title }) => title === 'a channel')!;
    const app = await start({ providers: [handler(channel.on(), throwShape)] });
    for (const n of SHAPES.keys()) await channel.send(app, n);
    await until(() => app.events.filter(({ type }) => type === 'dropped').length === SHAPES.length);
  });

  it('in the transport', async () => {
    await serve([controller(EventPattern('jobs'), throwShape)], { events: { attempts: 1 } });
    const [app, client] = [await start(), connect()];
    for (const n of SHAPES.keys()) client.emit('jobs', n);
    const target = { stream: 'jobs', group: 'billing' };
    await untilStats(app, target, { dead: SHAPES.length });
    const errors = (await app.admin.deadLetters(target)).map(({ error }) => error);
    const reasons = SHAPES.filter(([title]) => /Aggregate|Rpc|Http/.test(title)).map(
      (row) => row[2],
    );
    expect(errors).toEqual(expect.arrayContaining(reasons));
  });
});

it('an UnrecoverableError behind a Proxy still spends one attempt', async () => {
  const make = () => new Proxy(new UnrecoverableError('no'), {});
  const app = await start({ providers: [handler(OnListItem('jobs'), throwing(make))] });
  await app.lists.push('jobs', 1);
  await untilStats(app, jobs, { dead: 1 });
  expect(await app.admin.deadLetters(jobs)).toMatchObject([{ error: 'no', attempts: 1 }]);
});

it('a delay beyond any date is stored as a far one', async () => {
  const make = () => new PostponeError(Number.MAX_VALUE);
  const app = await start({ providers: [handler(OnListItem('jobs'), throwing(make))] });
  await app.lists.push('jobs', 1);
  await untilStats(app, jobs, { retrying: 1 });
  const [message] = await app.admin.peek(jobs, { state: 'retrying' });
  expect(message!.dueAt!.getFullYear()).toBeGreaterThan(30_000);
});

it('a delay that is changed after a batch has failed with it holds nothing up', async () => {
  const on = OnListItem('jobs', { batch: { size: 1 } }) as MethodDecorator;
  let runs = 0;
  const provider = handler(on, (_, batch) => {
    if (runs++ > 0) return;
    const error = new PostponeError(1);
    batch.fail(0, error);
    Object.assign(error, { delay: NaN });
  });
  const app = await start({ providers: [provider] });
  await app.lists.push('jobs', 1);
  await until(() => runs === 2);
  await untilStats(app, jobs);
});
