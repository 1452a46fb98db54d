import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { type Codec, defineList, jsonCodec, OnListItem, OnStreamMessage } from 'nestjs-redis-mq';
import { handler, useApps } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();
const start = useApps(redis);

const JAVA_CLASS = /^(java|com\.example)\.[\w.$]+$/;

function unwrap(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) {
    const isWrapper =
      value.length === 2 && typeof value[0] === 'string' && JAVA_CLASS.test(value[0]);
    return isWrapper ? unwrap(value[1]) : value.map(unwrap);
  }
  const properties = Object.entries(value).filter(([name]) => name !== '@class');
  return Object.fromEntries(properties.map(([name, each]) => [name, unwrap(each)]));
}

interface Order {
  id: string;
  items: string[];
}

const jacksonOrder: Codec = {
  decode: (data) => unwrap(jsonCodec.decode(data)),
  encode: ({ id, items }: Order) =>
    jsonCodec.encode({ '@class': 'com.example.Order', id, items: ['java.util.ArrayList', items] }),
};

const orders = defineList<Order>('orders', { codec: jacksonOrder });

it("reads both kinds of Jackson's type wrappers, to the last digit", async () => {
  const seen: Order[] = [];

  @Injectable()
  class Orders {
    @OnListItem(orders)
    handle(order: Order) {
      seen.push(order);
    }
  }

  await start({ providers: [Orders] });
  const items = '"items":["java.util.ArrayList",["tea","milk"]]';
  await redis.cli(
    'LPUSH',
    'orders',
    `{"@class":"com.example.Order","id":["java.lang.Long",1234567890123456789],${items}}`,
    `["com.example.Order",{"id":1234567890123456789,${items}}]`,
  );
  await until(() => seen.length === 2);
  const order = { id: '1234567890123456789', items: ['tea', 'milk'] };
  expect(seen).toEqual([order, order]);
});

it("writes Jackson's type wrappers", async () => {
  const { lists } = await start();
  await lists.push(orders, { id: '7', items: ['tea'] });
  expect(await redis.cli('RPOP', 'orders')).toBe(
    '{"@class":"com.example.Order","id":"7","items":["java.util.ArrayList",["tea"]]}',
  );
});

it('reads all the fields of a plain entry', async () => {
  const upload: Codec = {
    ...jsonCodec,
    decodeFields(fields) {
      const { name, image } = Object.fromEntries(fields);
      return { name: name?.toString(), image };
    },
  };

  const seen: unknown[] = [];
  const on = OnStreamMessage('uploads', { group: 'thumbnails', codec: upload });
  await start({ providers: [handler(on, (payload) => seen.push(payload))] });
  await redis.cli('XADD', 'uploads', '*', 'name', 'logo.svg', 'image', '<svg/>');
  await until(() => seen.length === 1);
  expect(seen).toEqual([{ name: 'logo.svg', image: Buffer.from('<svg/>') }]);
});
