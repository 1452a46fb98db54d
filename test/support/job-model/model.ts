import type { JobState } from 'nestjs-redis-mq';
import type { Call, Ending, Placement } from './steps.js';

/** What a caller sees of a job. Each job has a number of its own as its payload. */
export interface Seen {
  id: string;
  payload: number;
  state: JobState;
  attempts: number;
  result?: string;
}

/** A call of `result`. It has an outcome once it must have settled. */
export interface Waiter {
  outcome?: string;
}

export interface ModelJob extends Seen {
  priority: number;
  key?: string;
  isCancelled?: boolean;
  isReplaced?: boolean;
  waiters: Waiter[];
}

export const resultOf = (payload: number) => `result of ${payload}`;
/** Stands for the id that the queue makes for a job. */
export const madeIdOf = (payload: number) => `made for ${payload}`;

const hasEnded = ({ state }: ModelJob) => ['completed', 'cancelled', 'dead'].includes(state);
const outcomeOf = ({ state, result, payload }: ModelJob) => `${state}: ${result ?? payload}`;
export const seen = ({ id, payload, state, attempts, result }: Seen): Seen => ({
  id,
  payload,
  state,
  attempts,
  result,
});

/** One job name as docs/jobs.md describes it. Calls take effect at once, and no time passes. */
export class JobModel {
  /** In the order of adding. */
  jobs: ModelJob[] = [];
  private isPaused = false;
  nextPayload = 0;
  private readonly byId = new Map<string, ModelJob>();
  /** The unfinished jobs that are due, in the order in which they became so. */
  private due: ModelJob[] = [];
  /** In the order of death. */
  private dead: ModelJob[] = [];

  /** Gives what the call must give. */
  call(call: Call<string>): unknown {
    switch (call.call) {
      case 'add':
        return this.add(call, call.id, call.ifPending);
      case 'addMany':
        return Array.from({ length: call.count }, () => this.add(call));
      case 'get':
        return this.byId.has(call.id) ? seen(this.byId.get(call.id)!) : undefined;
      case 'cancel':
        return this.cancel(call.id);
      case 'result':
        return this.follow(call.id, {});
      case 'clear':
        return this.clear();
      case 'redrive':
        return this.redrive();
      default:
        this.isPaused = call.call === 'pause';
        return undefined;
    }
  }

  /** The jobs that may start next: the first of each key at the best priority. Whose turn it is, is left open. */
  next(): ModelJob[] {
    const ready = this.jobs.filter(
      (job) => job.state === 'waiting' && this.due.find(({ id }) => id === job.id) === job,
    );
    const best = Math.min(...ready.map(({ priority }) => priority));
    const urgent = this.isPaused ? [] : ready.filter(({ priority }) => priority === best);
    return urgent.filter((job) => urgent.find(({ key }) => key === job.key) === job);
  }

  start(job: ModelJob): void {
    job.state = 'active';
    job.attempts++;
  }

  end(job: ModelJob, how: Ending): void {
    if (how === 'return')
      this.finish(Object.assign(job, { result: resultOf(job.payload) }), 'completed');
    else if (job.isCancelled) this.finish(job, 'cancelled');
    else if (how === 'die') this.finish(job, 'dead');
    else if (job.isReplaced) this.delete(job);
    else job.state = 'retrying';
    this.update();
  }

  private add({ delay, priority = 0, key }: Placement, ownId?: string, ifPending = 'keep') {
    const payload = this.nextPayload++;
    const id = ownId ?? madeIdOf(payload);
    const older = this.byId.get(id);
    const isPending = older !== undefined && !hasEnded(older) && !older.isCancelled;
    if (isPending && ifPending === 'keep') return { id, added: false };

    const state = delay ? 'scheduled' : 'waiting';
    const job: ModelJob = { id, payload, state, attempts: 0, priority, key, waiters: [] };
    this.jobs.push(job);
    this.byId.set(id, job);
    if (isPending && older.state === 'active') older.isReplaced = true;
    else if (isPending) this.delete(older);
    if (!delay) this.due.push(job);
    this.update();
    return { id, added: true };
  }

  private cancel(id: string): boolean {
    const unfinished = this.jobs.filter((job) => job.id === id && !hasEnded(job));
    // The job whose turn it is ends last, so the id is left with it.
    const first = this.due.find((job) => job.id === id);
    if (first) this.byId.set(id, first);
    for (const job of unfinished)
      if (job.state === 'active') job.isCancelled = true;
      else this.finish(job, 'cancelled');
    this.update();
    return unfinished.length > 0;
  }

  private follow(id: string, waiter: Waiter): Waiter {
    const job = this.byId.get(id);
    if (!job) waiter.outcome = 'not found';
    else if (hasEnded(job)) waiter.outcome = outcomeOf(job);
    else job.waiters.push(waiter);
    return waiter;
  }

  private clear(): number {
    const cleared = this.jobs.filter((job) => job.state !== 'active' && !hasEnded(job));
    for (const job of cleared) {
      for (const waiter of job.waiters.splice(0)) waiter.outcome = 'not found';
      this.delete(job);
    }
    return cleared.length;
  }

  private redrive(): number {
    const redriven = this.dead.splice(0);
    for (const job of redriven)
      this.due.push(Object.assign(job, { state: 'waiting', attempts: 0 }));
    this.update();
    return redriven.length;
  }

  private finish(job: ModelJob, state: JobState): void {
    Object.assign(job, { state, isCancelled: false, isReplaced: false });
    if (state === 'dead') this.dead.push(job);
    for (const waiter of job.waiters.splice(0)) waiter.outcome = outcomeOf(job);
  }

  /** Its waiters pass to the job that its id means from now on. */
  private delete(job: ModelJob): void {
    this.jobs = this.jobs.filter((each) => each !== job);
    if (this.byId.get(job.id) === job) this.byId.delete(job.id);
    // An id that the queue made always finds the job that it was made for.
    const first = this.jobs.find(({ payload }) => madeIdOf(payload) === job.id);
    if (first && !this.byId.has(job.id) && hasEnded(first)) this.byId.set(job.id, first);
    this.update();
    for (const waiter of job.waiters) this.follow(job.id, waiter);
  }

  /** An id goes back to an older job if its newest is deleted, or has ended first. */
  private update(): void {
    this.due = this.due.filter((job) => this.jobs.includes(job) && !hasEnded(job));
    for (const job of this.due) {
      const meant = this.byId.get(job.id);
      if (meant && !hasEnded(meant)) continue;
      this.byId.set(job.id, job);
      job.isReplaced = false;
    }
  }
}
