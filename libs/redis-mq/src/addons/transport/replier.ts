import { toError } from '../../message/errors.js';
import { isTransient } from '../../redis/errors.js';
import type { Argument } from '../../redis/shared-connection.js';
import { Batcher } from '../../support/batcher.js';
import { inCleanContext } from '../../support/clean-context.js';
import { clearInterval, setInterval } from '../../support/real-time.js';
import type { InboxKeys } from './inbox-layout.js';
import { answer } from './lua.generated.js';

const BATCH = { items: 500, bytes: 4 * 1024 * 1024 };
/** How often a run with nothing to send asks whether its caller still waits. */
const CHECK_INTERVAL = 1_000;

export type Verb = 'claim' | 'next' | 'last' | 'check';

/** The reply of one run of a request. */
export interface OpenReply {
  readonly requestId: string;
  readonly runId: string;
  /** Is to ask whether its caller still waits, unless a step is about to tell. */
  check(): void;
  /** Takes what Redis has said of one of its steps. */
  answered(verb: Verb, answer: number): void;
  end(failure: Error): void;
}

/** One step in a client's inbox, as lua/answer.lua takes it. */
interface Step {
  readonly verb: Verb;
  readonly reply: OpenReply;
  readonly number: number | string;
  readonly packet: string;
}

/** Takes the steps of the replies to one client to Redis, in order, with one batch at a time. */
export class Replier {
  /** The replies that are not over. The steps of any other are left out. */
  readonly open: Set<OpenReply> = new Set();
  private readonly batcher = new Batcher<Step>({
    limit: () => BATCH,
    sizeOf: ({ packet }) => packet.length,
    send: (batch) => inCleanContext(() => this.send(batch)),
  });

  /** @param onIdle Called once a check finds no open reply. */
  constructor(
    private readonly keys: InboxKeys,
    private readonly group: string,
    onIdle: () => void,
  ) {
    const checks = setInterval(() => {
      for (const reply of this.open) reply.check();
      if (this.open.size > 0) return;
      clearInterval(checks);
      onIdle();
    }, CHECK_INTERVAL).unref();
  }

  add(step: Step): void {
    this.batcher.add(step);
  }

  /** Gives a request up, for the whole service or for one run. It is sent at once, and is not repeated. */
  async giveUp(verb: 'fail' | 'leave', requestId: string, runId: string = ''): Promise<void> {
    await this.keys.run(answer, [this.group, verb, requestId, runId, 0, '']);
  }

  /** Throws a transient error, so that the batcher repeats the steps of the requests that this worker still holds. */
  private async send(batch: Step[]): Promise<void> {
    const steps = batch.filter(({ reply }) => this.open.has(reply));
    if (steps.length === 0) return;
    const args: Argument[] = [this.group];
    for (const { verb, reply, number, packet } of steps)
      args.push(verb, reply.requestId, reply.runId, number, packet);
    try {
      const answers = await this.keys.run<number[]>(answer, args);
      steps.forEach(({ reply, verb }, at) => reply.answered(verb, answers[at]!));
    } catch (error) {
      if (isTransient(error)) throw error;
      for (const { reply } of steps) reply.end(toError(error));
    }
  }
}
