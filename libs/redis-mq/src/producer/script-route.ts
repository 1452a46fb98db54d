import { SendError } from '../message/errors.js';
import type { Bytes } from '../message/message.js';
import { LinkFailure } from '../redis/faults.js';
import { sidecarPrefix } from '../redis/keys.js';
import type { Argument, Link } from '../redis/link.js';
import { pack } from '../redis/packed-fields.js';
import { explainWrongType } from '../redis/wrong-type.js';
import type { Receipt } from './batch.js';
import type { Route } from './outbox.js';
import type { Store } from './store.js';
import type { Outgoing } from './writer.js';

/** What all routes of one process share. */
export interface Shipping {
  readonly link: Link;
  /** Tells this process's receipts from those of others. */
  readonly producerId: string;
  readonly sendTimeout: number;
  readonly waitForReplicas: number;
}

/** A receipt outlives every repeat of its batch, and a copy delayed in the network, by this much. */
const RECEIPT_MARGIN = 60_000;
/** One WAIT stays far below the silence limit; the outbox repeats it until the send's deadline. */
const REPLICA_WAIT = 1_000;

/** Writes batches to a stream, list or sorted set through a script that keeps a receipt. */
export class ScriptRoute implements Route {
  readonly isRepeatable: boolean = true;
  private readonly keys: string[];
  private readonly prefix: string;

  constructor(
    readonly name: string,
    private readonly key: string,
    private readonly redisType: string,
    private readonly store: Store,
    private readonly shipping: Shipping,
  ) {
    this.prefix = sidecarPrefix(key);
    // Sends that take one key for different types have an outbox each, so they need a receipt each.
    const receipt = `${this.prefix}receipt:${shipping.producerId}:${redisType}`;
    this.keys = [...store.keys(key), receipt, ...(store.otherKeys?.(key) ?? [])];
  }

  async deliver(batch: readonly Outgoing[], serial: number): Promise<Receipt[]> {
    const { link, sendTimeout, waitForReplicas } = this.shipping;
    const keys = [...this.keys];
    const args = [
      serial,
      Math.ceil(sendTimeout) + RECEIPT_MARGIN,
      this.store.setting?.(batch) ?? '',
    ];
    this.appendRuns(batch, keys, args);
    const reply = await link.run<Buffer>(this.store.scripts.write, keys, args);
    if (waitForReplicas > 0) await this.awaitReplicas();

    const lines = reply.toString().split('\n');
    const isWrongType = lines.some((line) => line.startsWith('!WRONGTYPE'));
    const wrongType = isWrongType && (await explainWrongType(link, this.key, this.redisType));
    return lines.map((line, index) => {
      if (line === '') return null;
      if (!line.startsWith('!')) return batch[index]!.due ? batch[index]!.id! : line;
      return (
        wrongType ||
        new SendError(`Redis refused a send to "${this.name}": ${line.slice(1)}.`, false)
      );
    });
  }

  /** Neighbours that differ only in their value share one head, so Redis parses less. */
  private appendRuns(batch: readonly Outgoing[], keys: string[], args: Argument[]): void {
    let head: Argument[] | undefined;
    let countAt = 0;
    for (const message of batch) {
      const command = this.commandOf(message);
      const value = command.pop()!;
      const { deduplicate } = message;
      if (head && !deduplicate && isSame(head, command)) {
        (args[countAt] as number)++;
      } else {
        countAt = args.length;
        args.push(1, deduplicate?.window ?? 0, command.length, ...command);
        if (deduplicate) keys.push(`${this.prefix}seen:${deduplicate.id}`);
        head = deduplicate || message.due ? undefined : command;
      }
      args.push(value);
    }
  }

  private commandOf(message: Outgoing): Argument[] {
    const { due, id, content } = message;
    if (!due) return this.store.command!(message);
    const command = this.store.command?.({ ...message, id: undefined });
    const value = command ? pack(command.map(toBytes)) : (content as Bytes);
    return ['SCHEDULE', id!, ...('at' in due ? ['at', due.at] : ['delay', due.delay]), value];
  }

  private async awaitReplicas(): Promise<void> {
    const { link, waitForReplicas } = this.shipping;
    let cause: string;
    try {
      const node = link.nodeOf(this.key);
      const count = await link.call<number>('wait', [waitForReplicas, REPLICA_WAIT], node);
      if (count >= waitForReplicas) return;
      cause = `only ${count} of ${waitForReplicas} replicas confirmed it`;
    } catch (error) {
      cause = (error as Error).message;
    }
    // The primary has the batch, whatever went wrong here.
    throw new LinkFailure(cause, true);
  }
}

function isSame(a: Argument[], b: Argument[]): boolean {
  return a.length === b.length && a.every((value, index) => value === b[index]);
}

function toBytes(argument: Argument): Bytes {
  return typeof argument === 'number' ? String(argument) : argument;
}
