import { toError } from '../../message/errors.js';
import type { Connections } from '../../redis/connections.js';
import { isTransient } from '../../redis/errors.js';
import type { Argument } from '../../redis/shared-connection.js';
import { Batcher } from '../../support/batcher.js';
import { inCleanContext } from '../../support/clean-context.js';
import { InboxKeys } from './inbox-layout.js';
import { answer } from './lua.generated.js';

const BATCH = { items: 500, bytes: 4 * 1024 * 1024 };

/** One step in a client's inbox, as lua/answer.lua takes it. */
export type StepArguments = [
  verb: 'claim' | 'next' | 'last' | 'check' | 'leave' | 'fail',
  request: string,
  run: string,
  number: Argument,
  packet: string,
];

interface Step {
  readonly args: StepArguments;
  /** The step is left out once this is over. */
  readonly run: { readonly isOver: boolean; end(failure: Error): void };
  readonly answered: (answer: number) => void;
}

/** Takes the steps of a service's runs to Redis, in order, with one batch at a time for each client. */
export class Replier {
  private readonly byClient = new Map<string, Batcher<Step>>();

  constructor(
    private readonly connections: Connections,
    private readonly group: string,
  ) {}

  add(client: string, step: Step): void {
    let batcher = this.byClient.get(client);
    if (!batcher) {
      batcher = new Batcher<Step>({
        limit: () => BATCH,
        sizeOf: ({ args }) => args[4].length,
        send: (batch) => inCleanContext(() => this.send(client, batch)),
      });
      this.byClient.set(client, batcher);
    }
    batcher.add(step);
  }

  /** Takes steps at once, and does not repeat them. */
  run(client: string, steps: StepArguments[]): Promise<number[]> {
    const args = ([this.group] as Argument[]).concat(...steps);
    return new InboxKeys(this.connections, client).run(answer, args);
  }

  /** Throws a transient error, so that the batcher repeats the steps of the requests that this worker still holds. */
  private async send(client: string, batch: Step[]): Promise<void> {
    const steps = batch.filter(({ run }) => !run.isOver);
    try {
      const args = steps.map((step) => step.args);
      const answers = steps.length > 0 ? await this.run(client, args) : [];
      steps.forEach((step, at) => step.answered(answers[at]!));
    } catch (error) {
      if (isTransient(error)) throw error;
      for (const { run } of steps) run.end(toError(error));
    }
    if (this.byClient.get(client)!.waiting.length === 0) this.byClient.delete(client);
  }
}
