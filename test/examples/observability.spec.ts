import { expect, it } from '@jest/globals';
import { Controller, Get, Header, Injectable, Module, type OnModuleInit } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { ListProducer, OnListItem, RedisMqEvents, RedisMqModule } from 'nestjs-redis-mq';
import { RedisMqHealthIndicator } from 'nestjs-redis-mq/health';
import { RedisMqTracingModule } from 'nestjs-redis-mq/opentelemetry';
import { RedisMqMetricsModule } from 'nestjs-redis-mq/prometheus';
import { register } from 'prom-client';
import { handler } from '../support/app.js';
import { useRedis } from '../support/redis.js';
import { parseScrape, useServers } from '../support/telemetry.js';
import { until } from '../support/until.js';

const redis = useRedis();
const serve = useServers();
const refuse = handler(OnListItem('mails', { attempts: 1 }), () => Promise.reject('no mailbox'));

async function start(feature: any) {
  const imports = [RedisMqModule.forRoot({ connection: redis.url }), feature];
  const { app, url } = await serve({ imports, providers: [refuse] });
  await app.get(ListProducer).push('mails', 'ada@example.com');
  return url;
}

it('serves a health check', async () => {
  @Controller('health')
  class HealthController {
    constructor(
      private readonly health: HealthCheckService,
      private readonly mq: RedisMqHealthIndicator,
    ) {}

    @Get()
    @HealthCheck()
    check() {
      const queues = [{ stream: 'orders', group: 'billing', maxAge: 60_000 }];
      return this.health.check([() => this.mq.isHealthy('mq', { queues })]);
    }
  }

  @Module({
    imports: [TerminusModule],
    controllers: [HealthController],
    providers: [RedisMqHealthIndicator],
  })
  class HealthModule {}

  const response = await fetch(`${await start(HealthModule)}/health`);
  expect(await response.json()).toMatchObject({ status: 'ok', info: { mq: { status: 'up' } } });
});

it('listens to events', async () => {
  const pages: string[] = [];
  const page = (text: string) => pages.push(text);

  @Injectable()
  class Alerts implements OnModuleInit {
    constructor(private readonly events: RedisMqEvents) {}

    onModuleInit() {
      this.events.on('dead-lettered').subscribe(({ source, error }) => {
        page(`Gave up on a message of ${source}: ${error.message}`);
      });
    }
  }

  @Module({ providers: [Alerts] })
  class AlertsModule {}

  await start(AlertsModule);
  expect(await until(() => pages[0])).toBe('Gave up on a message of mails: no mailbox');
});

it('serves metrics', async () => {
  @Controller('metrics')
  class MetricsController {
    @Get()
    @Header('Content-Type', register.contentType)
    scrape() {
      return register.metrics();
    }
  }

  @Module({ imports: [RedisMqMetricsModule.forRoot()], controllers: [MetricsController] })
  class MetricsModule {}

  const url = await start(MetricsModule);
  await until(async () => {
    const values = parseScrape(await (await fetch(`${url}/metrics`)).text());
    expect(values('redis_mq_queue_dead', { source: 'mails' })).toEqual([1]);
    return true;
  });
});

it('traces a list', async () => {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

  @Module({
    imports: [RedisMqTracingModule.forRoot({ propagateBare: ({ name }) => name === 'mails' })],
  })
  class TracingModule {}

  await start(TracingModule);
  await until(() => exporter.getFinishedSpans().length === 2);
  const [first, second] = exporter.getFinishedSpans();
  expect(first!.spanContext().traceId).toBe(second!.spanContext().traceId);
});
