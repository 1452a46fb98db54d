import { readFileSync } from 'node:fs';
import { afterEach, expect, it } from '@jest/globals';
import {
  ExternalContextCreator,
  LazyModuleLoader,
  NestApplicationContext,
  NestFactory,
} from '@nestjs/core';
import { ExternalExceptionsHandler } from '@nestjs/core/exceptions/external-exceptions-handler.js';
import { GuardsConsumer, GuardsContextCreator } from '@nestjs/core/guards/index.js';
import { Injector } from '@nestjs/core/injector/injector.js';
import { Module } from '@nestjs/core/injector/module.js';
import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import { Test } from '@nestjs/testing';
import { ConfigurationError, RedisMqModule } from 'nestjs-redis-mq';
import { RedisStreamsServer } from 'nestjs-redis-mq/transport';
import { useRedis } from '../support/redis.js';
import { moduleOf } from '../support/transport.js';

const redis = useRedis();
const { version } = JSON.parse(readFileSync('node_modules/@nestjs/core/package.json', 'utf8'));

let restore = () => {};
afterEach(() => restore());

function remove(part: object, member: string) {
  const descriptor = Object.getOwnPropertyDescriptor(part, member)!;
  restore = () => void Object.defineProperty(part, member, descriptor);
  delete part[member];
}

async function expectRefusal(starting: Promise<unknown>, member: string) {
  await expect(starting).rejects.toThrow(ConfigurationError);
  await expect(starting).rejects.toThrow(new RegExp(`^Nest ${version} lacks .*\\.${member}\\b`));
}

it.each<[string, (app: any) => object]>([
  ['getGlobalMetadata', () => GuardsContextCreator.prototype],
  ['invokeCustomFilters', () => ExternalExceptionsHandler.prototype],
  ['loadPerContext', () => Injector.prototype],
  ['distance', () => Module.prototype],
  ['interceptorsConsumer', (app) => app.get(ExternalContextCreator)],
  ['instanceLoader', (app) => app.get(LazyModuleLoader)],
])('the module does not start on a Nest without %s', async (member, partOf) => {
  const imports = [RedisMqModule.forRoot({ connection: redis.url })];
  const app = await Test.createTestingModule({ imports }).compile();
  remove(partOf(app), member);
  await expectRefusal(app.init(), member);
});

it.each<[string, (app: object) => object]>([
  ['tryActivate', () => GuardsConsumer.prototype],
  ['handle', () => RpcExceptionsHandler.prototype],
  ['callDestroyHook', () => NestApplicationContext.prototype],
  ['isInitialized', (app) => app],
])('the transport does not start on a Nest without %s', async (member, partOf) => {
  const app = await NestFactory.create(moduleOf({}), { logger: false, abortOnError: false });
  app.connectMicroservice({
    strategy: new RedisStreamsServer({ connection: redis.url, group: 'g' }),
  });
  remove(partOf(app), member);
  await expectRefusal(app.startAllMicroservices(), member);
});
