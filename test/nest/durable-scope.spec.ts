import { afterEach, expect, it } from '@jest/globals';
import { Controller, Inject, Injectable, Scope } from '@nestjs/common';
import { ContextIdFactory, ModuleRef, REQUEST } from '@nestjs/core';
import { EventPattern } from '@nestjs/microservices';
import { OnStreamMessage } from 'nestjs-redis-mq';
import { useApps } from '../support/app.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';
import { useTransport } from '../support/transport.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);
const { serve, connect } = useTransport(redis);
const On = OnStreamMessage('orders', { group: 'billing' });

afterEach(() => ContextIdFactory.apply(undefined as never));

function shareTreeOfTenant(payload: object | undefined) {
  const tree = ContextIdFactory.create();
  ContextIdFactory.apply({
    attach: (own) => ({ resolve: ({ isTreeDurable }) => (isTreeDurable ? tree : own), payload }),
  });
}

// The transport's controllers get their REQUEST from Nest itself.
it.each([
  [
    true,
    { tenant: 'eu' },
    [
      [undefined, 'eu'],
      [undefined, 'eu'],
    ],
  ],
  [
    true,
    undefined,
    [
      [undefined, undefined],
      [undefined, undefined],
    ],
  ],
  [
    false,
    { tenant: 'eu' },
    [
      [1, 'eu'],
      [2, 'eu'],
    ],
  ],
])(
  'gives the REQUEST of a microservice (durable: %s, payload: %j)',
  async (durable, payload, right) => {
    const seen: unknown[] = [];
    @Controller({ scope: Scope.REQUEST, durable })
    class Host {
      constructor(@Inject(REQUEST) private readonly request: any) {}
      @On
      @EventPattern<string>('placed')
      handle() {
        seen.push([this.request?.data, this.request?.tenant]);
      }
    }

    shareTreeOfTenant(payload);
    const app = await start({ controllers: [Host] });
    for (const data of [1, 2]) await outcomeOf(app, data);
    expect(seen.splice(0)).toEqual(right);

    shareTreeOfTenant(payload);
    await serve([Host], { events: { concurrency: 1 } });
    const client = connect();
    for (const data of [1, 2]) client.emit('placed', data);
    await until(() => seen.length === 2);
    expect(seen).toEqual(right);
  },
);

@Injectable({ scope: Scope.REQUEST, durable: true })
class Tenant {
  constructor(@Inject(REQUEST) readonly request: any) {}
}

it('keeps one tree for a provider that depends on a durable one, with no message in it', async () => {
  const seen: Tenant[] = [];
  @Injectable()
  class Host {
    constructor(private readonly tenant: Tenant) {}
    @On
    handle() {
      seen.push(this.tenant);
    }
  }
  shareTreeOfTenant({ tenant: 'eu' });
  const app = await start({ providers: [Host, Tenant] });
  for (const data of [1, 2]) await outcomeOf(app, data);
  expect(seen[1]).toBe(seen[0]);
  expect(seen[1]!.request).toEqual({ tenant: 'eu' });
});

it("leads from REQUEST to the message's own providers", async () => {
  let isSame = false;
  @Injectable()
  class Host {
    constructor(
      private readonly tenant: Tenant,
      private readonly moduleRef: ModuleRef,
    ) {}
    @On
    async handle() {
      const contextId = ContextIdFactory.getByRequest(this.tenant.request);
      isSame = this.tenant === (await this.moduleRef.resolve(Tenant, contextId));
    }
  }
  await outcomeOf(await start({ providers: [Host, Tenant] }), 1);
  expect(isSame).toBe(true);
});
