import { randomUUID } from 'node:crypto';
import type { Outcome, Settlement } from '../../engine/consumer/source.js';
import type { QueueStats } from '../../engine/ledger/queue.js';
import type { Retention } from '../../message/contract.js';
import { type Content, sizeOf } from '../../message/message.js';
import type { OutgoingJob } from '../../queues/job/job-format.js';
import type { AddedJob } from '../../queues/job/job-producer.js';
import { hasEnded, type JobState, type Occurrence, type StoredJob } from '../../queues/job/job.js';
import { reasonOf } from '../../support/reason.js';
import { MemoryLimits } from './memory-limits.js';
import { MemoryLines } from './memory-lines.js';
import { type Item, MemoryQueue, type Reading } from './memory-queue.js';

// These four have the values of the Lua.
const DEFAULT_RETENTION = { maxLength: 10_000, maxAge: 86_400_000, maxBytes: 64 * 1024 * 1024 };
/** A finished job is kept this long, whatever `maxAge` and `maxLength` say. */
const GRACE = 5_000;
/** The bytes that a finished job counts for, besides its payload, progress and result. */
const OVERHEAD = 400;
/** Payloads from this size up are dropped before any job is. */
const LARGE_PAYLOAD = 1_024;

/** A job, with all that the kit keeps about it. */
export type MemoryJob = { -readonly [Field in keyof StoredJob]: StoredJob[Field] } & {
  item: Item;
  /** Its place in the order of adding. */
  readonly serial: number;
  /** Jobs that have this in common run one at a time. It is the id, or that of a schedule. */
  readonly sharedId: string;
  readonly scheduledFor: number | undefined;
  /** Each is called with the job that it is to follow from now on. */
  readonly watchers: Set<(job: MemoryJob | undefined) => void>;
  readonly stopTimers: (() => void)[];
  expiresAt: number | undefined;
  isCancelled?: boolean;
  isSuperseded?: boolean;
  /** Tells its handler that it is cancelled. */
  abort?: () => void;
};

type Placement = Omit<OutgoingJob, 'content' | 'size'> & { occurrence?: Occurrence };

/** The jobs of one name. */
export class MemoryJobs extends MemoryQueue {
  /** The ids of jobs that have expired and that no handler has reported. */
  readonly unreported: string[] = [];
  readonly limits: MemoryLimits = new MemoryLimits(this.clock);
  onOccurrenceEnd: ((job: MemoryJob) => void) | undefined;
  private retention: Retention = DEFAULT_RETENTION;
  private readonly byToken = new Map<string, MemoryJob>();
  private readonly byId = new Map<string, MemoryJob>();
  /** The jobs whose ids the kit made. Such an id means its job again once later jobs of that id are gone. */
  private readonly byOwnId = new Map<string, MemoryJob>();
  /** The unfinished jobs of each id that are due. Only the first may run. */
  private readonly dueById = new Map<string, MemoryJob[]>();
  private readonly lines = new MemoryLines<MemoryJob>(
    (a, b) => (a.scheduledFor ?? a.addedAt) - (b.scheduledFor ?? b.addedAt) || a.serial - b.serial,
  );
  /** The finished jobs, oldest first, each with the bytes that it counts for. */
  private readonly history = new Map<MemoryJob, number>();
  private historyBytes = 0;
  private lastSerial = 0;

  override get hasWork(): boolean {
    return super.hasWork || (!this.paused && this.lines.size + this.unreported.length > 0);
  }

  retain(retention: Retention | undefined): void {
    this.retention = retention ?? this.retention;
  }

  /** Gives the id, or nothing if it is pending and is to be kept. */
  addJob(content: Content, message: Placement, dueAt: number | undefined): string | undefined {
    const { subject: jobId, ifPending, priority, key, ttl, occurrence } = message;
    const now = this.clock.now();
    this.retain(message.retention);
    const older = jobId === undefined ? undefined : this.byId.get(jobId);
    if (older && !hasEnded(older)) {
      const mayFollow = older.isCancelled || ifPending === 'replace';
      if (!mayFollow || (older.occurrence && !occurrence)) return undefined;
    }

    const serial = ++this.lastSerial;
    const ownId = `${Math.floor(now * 1_000)}-${999 + serial}`;
    const id = occurrence ? ownId : (jobId ?? ownId);
    const token = randomUUID();
    const scheduledFor = dueAt !== undefined && dueAt > now ? dueAt : occurrence?.dueAt;
    const job: MemoryJob = {
      token,
      id,
      content,
      key,
      priority,
      serial,
      sharedId: jobId ?? id,
      occurrence,
      scheduledFor,
      item: { id, token, source: this.name, content, attempt: 1, occurrence },
      state: 'scheduled',
      attempts: 0,
      addedAt: now,
      dueAt: scheduledFor,
      expiresAt: ttl && (scheduledFor ?? now) + ttl,
      watchers: new Set(),
      stopTimers: [],
    };
    this.byToken.set(token, job);
    this.byId.set(id, job).set(job.sharedId, job);
    if (id === ownId) this.byOwnId.set(id, job);
    if (older?.state === 'active') older.isSuperseded = true;
    else if (older && !hasEnded(older)) this.discard(older);
    if (scheduledFor === undefined || occurrence) this.admit(job);
    else job.stopTimers.push(this.clock.at(scheduledFor, () => this.admit(job)));
    this.expectExpiry(job);
    return id;
  }

  /** Gives the unfinished job of the schedule instead, if that must not be overlapped. */
  addOccurrence(
    content: Content,
    { key, priority }: Placement,
    occurrence: Occurrence,
    isExclusive: boolean,
  ): AddedJob {
    const jobId = isExclusive ? `mq1:schedule ${occurrence.schedule}` : undefined;
    const id = this.addJob(content, { subject: jobId, key, priority, occurrence }, undefined);
    return { id: id ?? this.byId.get(jobId!)!.id, added: id !== undefined };
  }

  find(id: string): MemoryJob | undefined {
    this.trim();
    return this.byId.get(id);
  }

  all(): MemoryJob[] {
    this.trim();
    return [...this.byToken.values()];
  }

  jobOf({ token }: Item): MemoryJob {
    return this.byToken.get(token)!;
  }

  cancel(id: string, token: string | undefined): boolean {
    const unfinished = [...new Set([...(this.dueById.get(id) ?? []), this.byId.get(id)])].filter(
      (job): job is MemoryJob =>
        job !== undefined && !hasEnded(job) && job.token === (token ?? job.token),
    );
    for (const job of unfinished.toReversed()) {
      job.isCancelled = true;
      if (job.state === 'active') job.abort?.();
      else this.finish(job, 'cancelled');
    }
    return unfinished.length > 0;
  }

  override fetch(count: number, reading: Reading): Item[] {
    const items = super.fetch(Math.min(count, this.limits.room), reading);
    for (const item of items) {
      const job = this.jobOf(item);
      if (!job.key) this.limits.admit('');
      stopTimers(job);
      const { scheduledFor: dueAt } = job;
      this.change(job, {
        state: 'active',
        attempts: item.attempt,
        startedAt: this.clock.now(),
        dueAt,
      });
    }
    return items;
  }

  override settle(item: Item, outcome: Outcome): Settlement {
    const job = this.jobOf(item);
    if (outcome.type === 'progress') {
      this.change(job, { progress: (item.progress = outcome.value) });
      return 'stored';
    }
    this.limits.release(job.key ?? '');
    this.signal.wake();
    const ends = { ack: 'completed', expire: 'expired', 'dead-letter': 'dead' } as const;
    const end = ends[outcome.type as keyof typeof ends] as JobState | undefined;
    if (end && !(end === 'dead' && job.isCancelled)) {
      super.settle(item, outcome);
      job.result = item.result;
      if (end === 'expired') job.attempts--;
      this.finish(job, end, 'error' in outcome ? reasonOf(outcome.error) : undefined);
      return 'stored';
    }
    if (job.isCancelled || job.isSuperseded) {
      const settlement = job.isCancelled ? 'cancelled' : 'superseded';
      super.settle(item, { type: 'ack' });
      if (!('error' in outcome)) job.attempts--;
      if (settlement === 'cancelled') this.finish(job, 'cancelled');
      else this.discard(job);
      return settlement;
    }
    super.settle(item, outcome);
    this.change(job, {
      state: 'delay' in outcome ? 'retrying' : 'waiting',
      attempts: item.attempt - 1,
      error: 'error' in outcome ? reasonOf(outcome.error) : undefined,
      dueAt: 'delay' in outcome ? this.clock.now() + outcome.delay : job.scheduledFor,
    });
    this.expectExpiry(job);
    return 'stored';
  }

  override reset(): void {
    super.reset();
    for (const job of this.history.keys()) this.forget(job);
    this.history.clear();
    this.historyBytes = 0;
    this.retention = DEFAULT_RETENTION;
  }

  override async stats(): Promise<QueueStats> {
    const waiting = this.all().filter(({ state }) => state === 'waiting' || state === 'scheduled');
    return { ...(await super.stats()), waiting: waiting.length };
  }

  protected override takeUnread(): Item | undefined {
    return this.lines.take((key) => key === '' || this.limits.admit(key))?.item;
  }

  protected override readmit(item: Item): boolean {
    const job = this.jobOf(item);
    if (!job.key) return false;
    this.change(job, { state: 'waiting', dueAt: job.scheduledFor });
    this.enterLine(job);
    return true;
  }

  protected override dropAllWaiting(): void {
    for (const job of this.all()) if (job.state !== 'active' && !hasEnded(job)) this.discard(job);
  }

  protected override redrive(item: Item): void {
    const job = Object.assign(this.jobOf(item), { item, attempts: 0 });
    job.endedAt = job.error = job.expiresAt = undefined;
    this.admit(job);
  }

  protected override forgetDead(item: Item): void {
    this.forget(this.jobOf(item));
  }

  private admit(job: MemoryJob): void {
    const due = this.dueById.get(job.sharedId) ?? [];
    this.dueById.set(job.sharedId, due);
    this.change(job, { state: 'waiting' });
    if (due.push(job) === 1) this.enterLine(job);
  }

  private enterLine(job: MemoryJob): void {
    const newest = this.byId.get(job.sharedId);
    if (!newest || hasEnded(newest)) this.byId.set(job.sharedId, job);
    this.lines.join(job);
    this.signal.wake();
  }

  /** Takes an unfinished job from wherever it waits, and lets the next of its id run. */
  private unqueue(job: MemoryJob): void {
    stopTimers(job);
    job.isCancelled = job.isSuperseded = false;
    if (job.state !== 'active') {
      this.lines.leave(job);
      this.dropWaiting((item) => item === job.item);
    }
    const due = this.dueById.get(job.sharedId) ?? [];
    const rest = due.filter((each) => each !== job);
    if (rest.length > 0) this.dueById.set(job.sharedId, rest);
    else this.dueById.delete(job.sharedId);
    if (due[0] === job && rest[0]) this.enterLine(rest[0]);
  }

  private expectExpiry(job: MemoryJob): void {
    if (job.expiresAt) job.stopTimers.push(this.clock.at(job.expiresAt, () => this.expire(job)));
  }

  private expire(job: MemoryJob): void {
    this.finish(job, 'expired');
    this.unreported.push(job.id);
    this.signal.wake();
  }

  private finish(job: MemoryJob, state: JobState, error?: string): void {
    const [first] = this.dueById.get(job.sharedId) ?? [];
    if (first && first !== job && this.byId.get(job.sharedId) === job)
      this.giveId(job.sharedId, first);
    job.endedAt = this.clock.now();
    this.unqueue(job);
    this.change(job, { state, error, dueAt: job.scheduledFor });
    if (job.occurrence) this.onOccurrenceEnd?.(job);
    if (state === 'dead') return;
    const bytes = OVERHEAD + sizeOf(job.content!) + sizeOf([job.result ?? '', job.progress ?? '']);
    this.history.set(job, bytes);
    this.historyBytes += bytes;
  }

  /** Deletes a job that is replaced or cleared. Its watchers pass to a newer job of its id. */
  private discard(job: MemoryJob): void {
    this.unqueue(job);
    this.forget(job);
    const newest = this.byId.get(job.id);
    for (const watcher of job.watchers)
      watcher(newest && newest.serial > job.serial ? newest : undefined);
  }

  private forget(job: MemoryJob): void {
    this.byToken.delete(job.token);
    if (this.byOwnId.get(job.id) === job) this.byOwnId.delete(job.id);
    for (const id of [job.id, job.sharedId]) {
      if (this.byId.get(id) !== job) continue;
      const older = this.dueById.get(id)?.[0] ?? this.byOwnId.get(id);
      if (older) this.giveId(id, older);
      else this.byId.delete(id);
    }
  }

  /** Makes an id mean an older job again, since the newer will never run. */
  private giveId(id: string, older: MemoryJob): void {
    older.isSuperseded = false;
    this.byId.set(id, older);
  }

  private change(job: MemoryJob, changes: Partial<StoredJob>): void {
    Object.assign(job, changes);
    for (const watcher of job.watchers) watcher(job);
  }

  private trim(): void {
    const { maxLength = Infinity, maxAge = Infinity, maxBytes = Infinity } = this.retention || {};
    for (const [job, bytes] of this.history) {
      if (this.historyBytes <= maxBytes) break;
      const size = sizeOf(job.content ?? '');
      if (size < LARGE_PAYLOAD) continue;
      job.content = undefined;
      this.history.set(job, bytes - size);
      this.historyBytes -= size;
    }
    for (const [job, bytes] of this.history) {
      const age = this.clock.now() - job.endedAt!;
      const isPast = age >= GRACE && (this.history.size > maxLength || age >= maxAge);
      if (!isPast && this.historyBytes <= maxBytes) return;
      this.history.delete(job);
      this.historyBytes -= bytes;
      this.forget(job);
    }
  }
}

function stopTimers(job: MemoryJob): void {
  for (const stop of job.stopTimers.splice(0)) stop();
}
