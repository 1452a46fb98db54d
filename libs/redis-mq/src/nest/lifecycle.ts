import { Inject, Injectable } from '@nestjs/common';
import {
  ApplicationConfig,
  ExternalContextCreator,
  LazyModuleLoader,
  ModulesContainer,
} from '@nestjs/core';
import { Runtime } from '../broker/runtime.js';
import type { Consumer } from '../engine/consumer/consumer.js';
import type { Subscription } from '../engine/consumer/subscription.js';
import { setImmediate } from '../support/real-time.js';
import { type DiscoveredHandler, Discovery } from './discovery.js';
import { EventLogger } from './event-logger.js';
import { Invoker } from './invoker.js';
import { MODULE_SETTINGS, type ModuleSettings } from './module-options.js';
import { NestInternals, type NestModule, onLazyLoad } from './nest-internals.js';
import { globWarnings, sharingWarnings } from './warnings.js';

/**
 * The four steps of the library's life in an app: open, start, drain, close.
 * Nest can call an init hook twice, so `open` and `start` act once.
 */
@Injectable()
export class Lifecycle {
  private readonly logger: EventLogger;
  private readonly nest: NestInternals;
  private readonly discovery: Discovery;
  /** The app's own, and the lazy ones that are whole before `open`. */
  private readonly firstModules: Set<NestModule>;
  private readonly subscriptions: Subscription[] = [];
  /** Open, and not yet started. */
  private readonly waiting: Consumer[] = [];
  private readonly warnings: string[] = [];
  /** The last opening. Those of lazy modules take their turns behind it. */
  private opening: Promise<void> | undefined;
  private state: 'new' | 'started' | 'stopping' = 'new';

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(MODULE_SETTINGS) private readonly settings: ModuleSettings,
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(ExternalContextCreator) creator: ExternalContextCreator,
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Inject(LazyModuleLoader) loader: LazyModuleLoader,
  ) {
    this.logger = new EventLogger(runtime.events);
    this.nest = new NestInternals(creator, config, settings.globalEnhancers);
    this.discovery = new Discovery(settings);
    this.firstModules = new Set(modules.values());
    if (settings.consume) onLazyLoad(loader, (loaded) => this.load(loaded));
  }

  /** Joins groups and subscribes, so that handlers get even what the app sends while it boots. */
  open(): Promise<void> {
    return (this.opening ??= this.openFirst());
  }

  start(): void {
    if (this.state !== 'new') return;
    this.state = 'started';
    if (this.waiting.length === 0) this.logger.announce([]);
    this.startWaiting();
  }

  drain(): Promise<void> {
    this.state = 'stopping';
    return this.runtime.drain();
  }

  async close(): Promise<void> {
    this.state = 'stopping';
    await this.runtime.close();
    this.logger.flush();
  }

  private async openFirst(): Promise<void> {
    const modules = [...this.firstModules];
    try {
      const handlers = this.settings.consume ? this.discovery.atStart(modules) : [];
      await this.openHandlers(handlers, () => this.runtime.broker.check());
      this.discovery.remember(modules);
    } catch (error) {
      // An app that failed to start is never closed, and its sockets would keep the process alive.
      await this.close();
      throw error;
    }
  }

  /** A mistake in a lazy module fails its `load()`, and leaves the app running. */
  private async load(modules: NestModule[]): Promise<void> {
    if (!this.opening) {
      for (const module of modules) this.firstModules.add(module);
      return;
    }
    const loading = this.opening.then(async () => {
      const handlers = this.discovery.find(modules);
      await this.openHandlers(handlers);
      this.discovery.remember(modules);
      this.warnings.push(...this.discovery.overrideWarnings(handlers));
      // Nest resolves nothing from a lazy module until `load()` has ended.
      if (this.state === 'started') setImmediate(() => this.startWaiting());
    });
    this.opening = loading.catch(() => {});
    await loading;
  }

  /** Opens all of them, or none. */
  private async openHandlers(
    handlers: DiscoveredHandler[],
    check?: () => Promise<void>,
  ): Promise<void> {
    const { runtime, nest } = this;
    const invokers: Invoker[] = [];
    for (const handler of handlers) invokers.push(await Invoker.create(handler, nest));
    if (this.state === 'stopping') return;
    const added = handlers.map(({ subscription }) => subscription);
    const consumers: Consumer[] = [];
    try {
      added.forEach((each, index) => consumers.push(runtime.add(each, invokers[index]!)));
      await check?.();
      const openings = consumers.map((consumer) => consumer.open());
      await Promise.allSettled(openings);
      await Promise.all(openings);
    } catch (error) {
      await Promise.all(consumers.map((consumer) => runtime.remove(consumer)));
      throw error;
    }
    this.waiting.push(...consumers);
    for (const each of added) {
      this.warnings.push(...globWarnings(each), ...sharingWarnings(each, this.subscriptions));
      this.subscriptions.push(each);
    }
  }

  /** Warns only now, when the app's own listeners are there to hear it. */
  private startWaiting(): void {
    const consumers = this.waiting.splice(0);
    for (const consumer of consumers) consumer.start();
    if (consumers.length > 0) this.logger.announce(consumers.map((consumer) => consumer.status));
    for (const message of this.warnings.splice(0)) {
      this.runtime.events.emit({ type: 'warning', message });
    }
  }
}
