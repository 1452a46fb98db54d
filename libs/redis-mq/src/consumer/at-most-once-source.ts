import type { Delivery, Guarantees, Settlement, Source, SourceListener } from './source.js';

/** The half of `Source` that is empty where nothing is ever acknowledged. */
export abstract class AtMostOnceSource implements Source {
  readonly guarantees: Guarantees = { redelivery: false, deadLetters: false, prefetch: true };
  readonly paused: boolean = false;
  abstract readonly scope: string;
  abstract readonly ready: boolean;
  abstract readonly fault: Error | undefined;

  abstract open(listener: SourceListener): Promise<void>;
  abstract take(count: number): Promise<Delivery[]>;
  abstract close(limit: number): Promise<void>;

  ack(): void {}

  settle(): Promise<Settlement> {
    return Promise.resolve('stored');
  }

  flush(): Promise<void> {
    return Promise.resolve();
  }
}
