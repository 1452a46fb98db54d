import { Inject, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Lifecycle } from './lifecycle.js';
import { placeModule } from './internals/container.js';

/** Boots last and is destroyed first, so that handlers run only while every provider is ready. */
@Module({})
export class HandlersModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(Lifecycle) private readonly lifecycle: Lifecycle,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    placeModule(modules, HandlersModule, 'innermost');
  }

  onApplicationBootstrap(): void {
    this.lifecycle.start();
  }

  onModuleDestroy(): Promise<void> {
    return this.lifecycle.drain();
  }
}
