import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { OnListItem } from 'nestjs-redis-mq';
import { z } from 'zod';
import { causeOf } from '../../libs/redis-mq/src/message/cause.js';
import { handler, range, useApps } from '../support/app.js';
import { useCli } from '../support/cli.js';
import { useRedis } from '../support/redis.js';
import { untilStats } from '../support/stats.js';

const redis = useRedis();
const start = useApps(redis);
const cli = useCli(redis);
const jobs = { list: 'jobs' };

const prisma = (reason: string) =>
  new Error(
    '\nInvalid `this.prisma.user.create()` invocation in\n/app/dist/users/users.service.js:31:42\n\n' +
      '  28 async register(input) {\n  29     const profile = await this.profiles.find(input.profileId);\n' +
      `  30     this.logger.debug('Registering a user');\n→ 31     return this.prisma.user.create(\n${reason}`,
  );
const order = z.object({
  email: z.email(),
  amount: z.number(),
  total: z.number(),
  items: z.array(z.string()),
});
const zod = (fault: object) =>
  order.safeParse({ email: 'a@example.com', amount: 1, total: 1, items: [], ...fault }).error!;
const fetchFailed = (message: string) =>
  new TypeError('fetch failed', { cause: new Error(message) });
const plain = (message: string) => new Error(message);

/** Each makes errors that differ only in an id, and that are mended apart from all the others. */
const KINDS: ((id: number) => Error)[] = [
  () => prisma('Unique constraint failed on the fields: (`email`)'),
  () => prisma('Unique constraint failed on the fields: (`addressLine1`)'),
  () => prisma('Unique constraint failed on the fields: (`addressLine2`)'),
  () => prisma('Timed out fetching a new connection from the connection pool.'),
  () => zod({ email: 'nobody' }),
  () => zod({ amount: '1' }),
  () => zod({ total: '1' }),
  (id) => zod({ items: [...range(id).map(String), 0] }),
  () => plain('Request failed with status code 404'),
  () => plain('Request failed with status code 503'),
  () => plain('Request failed: 404'),
  () => plain('Request failed: 503'),
  (id) => fetchFailed(`connect ECONNREFUSED 10.0.0.${id}:5432`),
  (id) => fetchFailed(`connect ECONNREFUSED 10.0.0.${id}:443`),
  () => fetchFailed('other side closed'),
  () => plain('Not allowed'),
  () => new RangeError('Not allowed'),
  () => Object.assign(plain('Not allowed'), { code: '23505' }),
  () => Object.assign(plain('Not allowed'), { code: '23503' }),
  () => Object.assign(plain('Not allowed'), { status: 401 }),
  () => Object.assign(plain('Not allowed'), { statusCode: 403 }),
  () => plain('duplicate key value violates unique constraint "users_pkey"'),
  () => plain('duplicate key value violates unique constraint "users_email_key"'),
  (id) => plain(`invalid input syntax for type uuid: "ord-${id}"`),
  (id) => plain(`ENOENT: no such file or directory, open '/uploads/7f3a9c21e${id}.pdf'`),
  (id) => plain(`EACCES: permission denied, open '/uploads/7f3a9c21e${id}.pdf'`),
  (id) => plain(`${'Before. '.repeat(50)}Order ${id} is unpaid. ${'After. '.repeat(50)}`),
  (id) => plain(`${'Before. '.repeat(50)}Order ${id} is closed. ${'After. '.repeat(50)}`),
];

it('tells the errors of common libraries apart, and purges only the letters of one', async () => {
  const handle = ({ kind, id }) => Promise.reject(KINDS[kind]!(id));
  const app = await start({ providers: [handler(OnListItem('jobs', { attempts: 1 }), handle)] });
  await app.lists.pushMany(
    'jobs',
    KINDS.flatMap((_, kind) => [1, 2].map((id) => ({ kind, id }))),
  );
  await untilStats(app, jobs, { dead: 2 * KINDS.length });
  const { causes } = await app.admin.deadLetterCauses(jobs);
  expect(causes.map(({ count }) => count)).toEqual(KINDS.map(() => 2));

  // A cause can be given to the command line as that prints it.
  const [cause] = /Invalid .*`email`\)$/m.exec((await cli.run('dead', 'causes', 'jobs')).out)!;
  expect(await cli.json('dead', 'purge', 'jobs', '--cause', cause, '-y')).toMatchObject({
    count: 2,
  });
  const kindsLeft = async () =>
    new Set((await app.admin.deadLetters<any>(jobs)).map(({ payload }) => payload.kind));
  expect(await kindsLeft()).toEqual(new Set(range(KINDS.length).slice(1)));
  for (const [index, { cause }] of causes.slice(1).entries()) {
    expect(await app.admin.purge(jobs, undefined, { cause })).toBe(2);
    expect((await kindsLeft()).size).toBe(KINDS.length - 2 - index);
  }
});

describe('the cause of an error', () => {
  it.each([
    ['Order 4711 not found', 'Order # not found'],
    ['Parcel 404 is lost', 'Parcel # is lost'],
    ['No order 503', 'No order #'],
    ['GET /orders/500 took 500 ms', 'GET /orders/# took # ms'],
    ['No user 123e4567-e89b-12d3-a456-426614174000\n    at x', 'No user #'],
    ['Mailbox <a.b@example.com> is full', 'Mailbox <#> is full'],
    ['No such customer: cus_9sKzA81bQ2', 'No such customer: cus_#'],
    ['No file V1StGXR8_Z5jdHi6B-myT', 'No file #'],
    ['Late since 2026-03-01T12:30:00.000Z', 'Late since #Z'],
    ['Cannot load lodash@4.17.21', 'Cannot load lodash@#'],
    ['No login at postgres://app@db.internal', 'No login at postgres://app@db.internal'],
    ['No key user:17', 'No key user:#'],
    ['connect ECONNREFUSED 10.0.0.7:5432', 'connect ECONNREFUSED #:5432'],
    ['connect ECONNREFUSED ::1:5432', 'connect ECONNREFUSED ::#:5432'],
    ['Gateway answered 302 for order 123', 'Gateway answered 302 for order #'],
    ['\u001b[31mbad\u001b[39m\tthing\n  below', 'bad thing below'],
    ['', '#'],
  ])('is, for %j, %j', (error, cause) => expect(causeOf(error)).toBe(cause));

  it.each([
    "Cannot read properties of undefined (reading 'id')",
    "Cannot find module 'node_modules/@prisma/client'",
    'S3ServiceException: invalid utf8',
    'Upstream 502',
    'Cloudflare: 524',
    'Mail refused: 552 mailbox full',
    'Process ended with exit 137',
    'ORA-01017: invalid username',
    '429 Too Many Requests',
    'Process exited with code 137',
    '{"statusCode":418}',
    'No answer from db.internal:5432',
  ])('keeps all of %j', (error) => expect(causeOf(error)).toBe(error));

  it('is the same for any id', () => {
    const id = fc.oneof(fc.uuid(), fc.ulid(), fc.bigInt({ min: 0n }), fc.nat(1_000), fc.ipV4());
    const check = (each: unknown) =>
      causeOf(`Parcel ${String(each)} is lost`) === 'Parcel # is lost';
    fc.assert(fc.property(id, check), { seed: 1, numRuns: 1_000 });
  });
});
