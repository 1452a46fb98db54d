// A service or a caller in a process of its own, on the built package. It reports its steps on stdout.
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { MessagePattern } from '@nestjs/microservices';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-mq/transport';
import { concat, NEVER, of, timer, tap } from 'rxjs';

const [role, connection] = process.argv.slice(2);
process.stdin.on('end', () => process.exit(1)).resume();

if (role === 'caller') {
  const client = new RedisStreamsClient({ connection, timeout: Infinity });
  client.send('quote', 'stale').subscribe(() => console.log('replied'));
} else {
  class Quotes {
    quote(kind) {
      console.log('started');
      if (kind === 'stream') return concat(of('first'), NEVER);
      return kind === 'slow' ? timer(500).pipe(tap(() => console.log('finished'))) : NEVER;
    }

    onModuleDestroy() {
      console.log('destroyed');
    }
  }
  const { prototype } = Quotes;
  MessagePattern('quote')(prototype, 'quote', Object.getOwnPropertyDescriptor(prototype, 'quote'));
  Controller()(Quotes);
  class AppModule {}
  Module({ controllers: [Quotes] })(AppModule);

  const strategy = new RedisStreamsServer({ connection, group: 'billing' });
  const app = await NestFactory.createMicroservice(AppModule, { strategy, logger: false });
  await app.enableShutdownHooks().listen();
}
