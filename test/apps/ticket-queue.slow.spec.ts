import { expect, it } from '@jest/globals';
import { request, useSamples } from '../support/samples.js';
import { until } from '../support/until.js';

const { redis, start } = useSamples();

const ticketOf = (url: string, phone: string) =>
  until(async () => (await request(`${url}/tickets/${phone}`)).body.ticket);

it('queues while no worker runs, then issues the urgent ticket first', async () => {
  const { url } = await start('ticket-queue', { ROLE: 'producer' });
  expect(await request(`${url}/tickets`, { phone: '138-0000 0001' })).toEqual({
    status: 202,
    body: { phone: '13800000001' },
  });
  await request(`${url}/tickets`, { phone: '02012345678' });
  await request(`${url}/tickets`, { phone: '+8613800000003', urgent: true });
  expect(await redis.cli('LRANGE', 'ticket:Data', 0, -1)).toBe('02012345678\n13800000001');
  expect((await request(`${url}/tickets/13800000001`)).status).toBe(404);

  const worker = await start('ticket-queue', { ROLE: 'consumer', ISSUE_MS: '0' });

  expect(await ticketOf(url, '+8613800000003')).toBe(1);
  expect(await ticketOf(url, '13800000001')).toBe(2);
  expect(await ticketOf(url, '02012345678')).toBe(3);
  expect(worker.url).toBeUndefined();
  expect(await worker.stop()).toBe('SIGTERM');
});

it("takes other programs' items, bare or quoted, and refuses what is no phone number", async () => {
  const app = await start('ticket-queue', { ISSUE_MS: '0' });
  await redis.cli(
    'LPUSH',
    'ticket:Data',
    '13800000000',
    '"223333"',
    'junk',
    '13800000000',
    '00700',
  );

  await ticketOf(app.url, '00700');
  expect(await ticketOf(app.url, '13800000000')).toBe(1);
  expect(await redis.client.hkeys('ticket:issued')).toEqual(['13800000000', '223333', '00700']);
  await until(() => app.output.includes('dead-lettered'));

  for (const phone of [undefined, '', 'call me', 13_800_000_000]) {
    expect(await request(`${app.url}/tickets`, { phone })).toMatchObject({
      status: 400,
      body: { message: [expect.stringContaining('phone: must be a phone number')] },
    });
  }
});
