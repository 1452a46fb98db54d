import type {
  Delivery,
  Guarantees,
  Outcome,
  Settlement,
  Source,
  SourceListener,
} from '../consumer/source.js';
import type { Content } from '../message/message.js';
import type { MessageOutcome } from './messages.js';

/** The event that follows each way of settling that ends a run. */
const EVENTS: Partial<Record<Outcome['type'], MessageOutcome['type']>> = {
  expire: 'dropped',
  retry: 'retried',
  postpone: 'postponed',
  'dead-letter': 'dead-lettered',
};

interface Copy extends Delivery {
  readonly original: Delivery;
}

/**
 * Stands where the network would. It reports how each loan ends, and lends copies, so that a
 * handler which changes its bytes changes nothing that is stored.
 */
export class WitnessedSource implements Source {
  readonly scope: string;
  readonly guarantees: Guarantees;
  readonly fault: undefined;

  constructor(
    private readonly source: Source,
    private readonly idPrefix: string,
    private readonly onEnded: (delivery: Delivery, event: MessageOutcome['type']) => void,
  ) {
    this.scope = source.scope;
    this.guarantees = source.guarantees;
  }

  get ready(): boolean {
    return this.source.ready;
  }

  get paused(): boolean {
    return this.source.paused;
  }

  open(listener: SourceListener): Promise<void> {
    return this.source.open(listener);
  }

  async take(count: number): Promise<Copy[]> {
    return (await this.source.take(count)).map((each) => this.lend(each));
  }

  surrender(): Copy[] {
    return this.source.surrender?.().map((each) => this.lend(each)) ?? [];
  }

  ack({ id, original }: Copy): void {
    this.onEnded({ ...original, id }, 'handled');
    this.source.ack(original);
  }

  async settle({ id, original }: Copy, outcome: Outcome): Promise<Settlement> {
    const event = EVENTS[outcome.type];
    // Its event does not wait for the source.
    if (outcome.type === 'ack') this.onEnded({ ...original, id }, 'dropped');
    const settlement = await this.source.settle(original, outcome);
    if (event) this.onEnded({ ...original, id }, settlement === 'superseded' ? 'dropped' : event);
    return settlement;
  }

  flush(): Promise<void> {
    return this.source.flush();
  }

  close(limit: number): Promise<void> {
    return this.source.close(limit);
  }

  private lend(original: Delivery): Copy {
    const { id, content } = original;
    return { ...original, id: this.idPrefix + id, content: copy(content), original };
  }
}

function copy(content: Content): Content {
  return Array.isArray(content) ? content.map((part) => Buffer.from(part)) : Buffer.from(content);
}
