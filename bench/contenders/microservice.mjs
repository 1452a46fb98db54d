// A Nest microservice and its client, on any transport.
import 'reflect-metadata';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';

export async function connect(client, queue) {
  await client.connect();
  return {
    send: (message) => lastValueFrom(client.emit(queue, message), { defaultValue: undefined }),
    ask: (message) => lastValueFrom(client.send(queue, message)),
    close: () => client.close(),
  };
}

export async function listen(transport, { queue, kind }, handle) {
  class Handlers {
    async handle(payload) {
      return handle(payload);
    }
  }
  class AppModule {}
  const on = kind === 'request' ? MessagePattern : EventPattern;
  on(queue)(
    Handlers.prototype,
    'handle',
    Object.getOwnPropertyDescriptor(Handlers.prototype, 'handle'),
  );
  Controller()(Handlers);
  Module({ controllers: [Handlers] })(AppModule);
  const app = await NestFactory.createMicroservice(AppModule, { ...transport, logger: ['error'] });
  await app.listen();
  return { close: () => app.close() };
}
