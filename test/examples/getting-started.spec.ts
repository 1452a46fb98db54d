import { expect, it } from '@jest/globals';
import { Body, Controller, Injectable, Logger, Post } from '@nestjs/common';
import { defineJob, JobProducer, MessageContext, OnJob } from 'nestjs-redis-mq';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedisMqAdmin, RedisMqModule } from 'nestjs-redis-mq';
import { Test } from '@nestjs/testing';
import { RedisMqTestKit } from 'nestjs-redis-mq/testing';
import { useRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const redis = useRedis();

export const welcome = defineJob<{ to: string }>('welcome');

@Controller('signups')
export class SignupsController {
  constructor(private readonly jobs: JobProducer) {}

  @Post()
  signUp(@Body('email') to: string) {
    return this.jobs.add(welcome, { to });
  }
}

@Injectable()
export class Mailer {
  @OnJob(welcome, { attempts: 3 })
  send({ to }: { to: string }, ctx: MessageContext) {
    if (to.endsWith('.invalid')) throw new Error(`No mail server for ${to}`);
    Logger.log(`Welcomed ${to} on attempt ${ctx.attempt}`, 'Mailer');
  }
}

it('welcomes one address over HTTP, and keeps the other as a dead letter', async () => {
  process.env.REDIS_URL = redis.url;
  const lines: unknown[] = [];
  const logger = { log: (line: unknown) => lines.push(line), warn() {}, error() {} };

  @Module({
    imports: [RedisMqModule.forRoot({ connection: process.env.REDIS_URL })],
    controllers: [SignupsController],
    providers: [Mailer],
  })
  class AppModule {}

  const app = await NestFactory.create(AppModule, { logger });
  app.enableShutdownHooks();
  await app.listen(0, '127.0.0.1');
  try {
    for (const email of ['ada@example.com', 'bob@mail.invalid']) {
      const body = new URLSearchParams({ email });
      const response = await fetch(`${await app.getUrl()}/signups`, { method: 'POST', body });
      expect(await response.json()).toEqual({ id: expect.any(String), added: true });
    }
    const admin = app.get(RedisMqAdmin);
    const letter = await until(async () => (await admin.deadLetters({ job: welcome }))[0]);
    expect(letter).toMatchObject({ payload: { to: 'bob@mail.invalid' }, attempts: 3 });
    expect(lines).toContain('Welcomed ada@example.com on attempt 1');
  } finally {
    await app.close();
  }
});

it('gives up on an address with no mail server', async () => {
  const mq = new RedisMqTestKit();
  const app = await Test.createTestingModule({
    imports: [mq.forRoot()],
    controllers: [SignupsController],
    providers: [Mailer],
  }).compile();
  app.useLogger(false);
  await app.init();

  await app.get(SignupsController).signUp('bob@mail.invalid');
  await mq.advance(60_000);

  expect(await mq.deadLetters({ job: welcome })).toMatchObject([
    { payload: { to: 'bob@mail.invalid' }, attempts: 3 },
  ]);
  await app.close();
});
