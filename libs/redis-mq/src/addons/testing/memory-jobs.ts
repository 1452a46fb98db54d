import type { Outcome, Settlement } from '../../engine/consumer/source.js';
import type { Retention } from '../../message/contract.js';
import { sizeOf } from '../../message/message.js';
import type { JobPlan } from '../../queues/job/job-format.js';
import { hasEnded, type JobState } from '../../queues/job/job.js';
import { reasonOf } from '../../support/reason.js';
import { MemoryLimits } from './memory-limits.js';
import { MemoryLines } from './memory-lines.js';
import { isWaiting, type Item, MemoryQueue, newItem, type Reading } from './memory-queue.js';
import { MemorySchedules } from './memory-schedules.js';

// These four have the values of the Lua.
const DEFAULT_RETENTION = { maxLength: 10_000, maxAge: 86_400_000, maxBytes: 64 * 1024 * 1024 };
/** A finished job is kept this long, whatever `maxAge` and `maxLength` say. */
const GRACE = 5_000;
/** The bytes that a finished job counts for, besides its payload, progress and result. */
const OVERHEAD = 400;
/** Payloads from this size up are dropped before any job is. */
const LARGE_PAYLOAD = 1_024;

/** A job, with all that the kit keeps about it. */
export interface MemoryJob extends Item, Pick<JobPlan, 'key' | 'priority'> {
  /** Its place in the order of adding. */
  readonly serial: number;
  /** The id that it has if its sender chose none. */
  readonly ownId: string;
  /** Its id, or one that it shares with the other occurrences of its schedule. */
  readonly lane: string;
  readonly addedAt: number;
  /** Each is called with the job that it is to follow from now on. */
  readonly watchers: Set<(job: MemoryJob | undefined) => void>;
  startedAt?: number;
  endedAt?: number;
  expiresAt?: number;
  progress?: string;
  error?: string;
  isCancelled?: boolean;
  isReplaced?: boolean;
  isPayloadDropped?: boolean;
  cancelExpiry?: () => void;
  /** Tells its handler that it is cancelled. */
  abort?: () => void;
}

type NewJob = JobPlan & Pick<Item, 'content' | 'dueAt' | 'occurrence'>;

/** The jobs of one name. */
export class MemoryJobs extends MemoryQueue<MemoryJob> {
  /** The ids of jobs that have expired and that no handler has reported. */
  readonly unreported: string[] = [];
  readonly limits: MemoryLimits = new MemoryLimits(this.clock);
  readonly schedules: MemorySchedules = new MemorySchedules(this);
  private retention: Retention = DEFAULT_RETENTION;
  /** Every job, finished or not. */
  private readonly byOwnId = new Map<string, MemoryJob>();
  /** For each lane, the job that its id means to users. */
  private readonly byLane = new Map<string, MemoryJob>();
  private readonly lines = new MemoryLines<MemoryJob>(
    (a, b) => (a.dueAt ?? a.addedAt) - (b.dueAt ?? b.addedAt) || a.serial - b.serial,
  );
  /** The finished jobs that are not dead, oldest first. */
  private readonly history = new Set<MemoryJob>();
  private historyBytes = 0;
  private lastSerial = 0;

  override get hasWork(): boolean {
    return super.hasWork || !this.lines.isEmpty || this.unreported.length > 0;
  }

  retain(retention: Retention | undefined): void {
    this.retention = retention ?? this.retention;
  }

  /** Gives the id, or nothing if it is pending and is to be kept. */
  addJob(message: NewJob): string | undefined {
    const { content, subject: jobId, ifPending, priority, key, ttl, dueAt, occurrence } = message;
    const now = this.clock.now();
    this.isUsed = true;
    this.retain(message.retention);
    const older = jobId === undefined ? undefined : this.withId(jobId);
    if (older && !hasEnded(older)) {
      const mayFollow = older.isCancelled || ifPending === 'replace';
      if (!mayFollow || (older.occurrence && !occurrence)) return undefined;
    }

    const serial = ++this.lastSerial;
    const ownId = `${Math.floor(now * 1_000)}-${999 + serial}`;
    const isDelayed = dueAt !== undefined && dueAt > now;
    const job: MemoryJob = {
      serial,
      ownId,
      key,
      priority,
      occurrence,
      addedAt: now,
      watchers: new Set(),
      ...newItem(occurrence ? ownId : (jobId ?? ownId), content),
      state: 'scheduled',
      lane: jobId ?? ownId,
      dueAt: isDelayed ? dueAt : occurrence?.dueAt,
      expiresAt: ttl && (isDelayed ? dueAt : now) + ttl,
    };
    this.unfinished.add(job.id, job);
    this.byOwnId.set(ownId, job);
    this.byLane.set(job.lane, job);
    if (older?.state === 'active') older.isReplaced = true;
    else if (older && isWaiting(older)) this.drop(older);
    if (isDelayed) job.cancelTimer = this.clock.at(dueAt, () => this.admit(job));
    else this.admit(job);
    this.expectExpiry(job);
    return job.id;
  }

  find(id: string): MemoryJob | undefined {
    this.trim();
    return this.withId(id);
  }

  all(): MemoryJob[] {
    this.trim();
    return [...this.byOwnId.values()];
  }

  cancel(id: string, token: string | undefined): boolean {
    const unfinished = [...new Set([...this.lanes.get(id), this.withId(id)])].filter(
      (job): job is MemoryJob =>
        job !== undefined && !hasEnded(job) && job.token === (token ?? job.token),
    );
    // The first of the lane ends last, so that the id is left with it.
    for (const job of unfinished.toReversed()) {
      job.isCancelled = true;
      if (job.state === 'active') job.abort?.();
      else this.end(job, 'cancelled');
    }
    return unfinished.length > 0;
  }

  override fetch(count: number, reading: Reading): MemoryJob[] {
    // A job with a key that is due again waits for that key's turn and limits.
    for (const job of [...this.ready, ...this.retries].filter(({ key }) => key)) {
      this.unqueue(job);
      job.state = 'waiting';
      this.enqueue(job);
      announce(job);
    }
    return super.fetch(Math.min(count, this.limits.room), reading);
  }

  override settle(job: MemoryJob, outcome: Outcome): Settlement {
    if (outcome.type === 'progress') {
      job.progress = outcome.value;
      announce(job);
      return 'stored';
    }
    this.limits.countEnd(job.key);
    if (job.isCancelled && outcome.type !== 'ack' && outcome.type !== 'expire') {
      if ('error' in outcome) job.attempts++;
      this.end(job, 'cancelled');
      this.wake();
      return 'cancelled';
    }
    job.error = 'error' in outcome ? reasonOf(outcome.error) : undefined;
    const settlement = super.settle(job, outcome);
    if (isWaiting(job)) {
      this.expectExpiry(job);
      announce(job);
    }
    return settlement;
  }

  override reset(): void {
    super.reset();
    for (const job of this.history) this.drop(job);
    this.schedules.byId.clear();
    this.retention = DEFAULT_RETENTION;
  }

  protected override admit(job: MemoryJob): void {
    super.admit(job);
    this.passOnId(job);
    announce(job);
  }

  protected override enqueue(job: MemoryJob): void {
    this.lines.join(job);
    this.wake();
  }

  protected override unqueue(job: MemoryJob): void {
    super.unqueue(job);
    this.lines.leave(job);
  }

  protected override takeUnread(): MemoryJob | undefined {
    return this.lines.take((key) => this.limits.allows(key));
  }

  protected override start(job: MemoryJob): void {
    super.start(job);
    this.limits.countStart(job.key);
    job.cancelExpiry?.();
    job.startedAt = this.clock.now();
    announce(job);
  }

  protected override isSuperseded(job: MemoryJob): boolean {
    return job.isReplaced === true;
  }

  protected override end(job: MemoryJob, state: JobState): void {
    super.end(job, state);
    job.cancelExpiry?.();
    job.endedAt = this.clock.now();
    if (state !== 'dead') {
      job.error = undefined;
      this.history.add(job);
      this.historyBytes += bytesOf(job);
    }
    this.passOnId(job);
    announce(job);
    if (job.occurrence) this.schedules.noteEnd(job, job.endedAt);
  }

  /** The watchers of an unfinished job pass to a newer one of its id. */
  protected override drop(job: MemoryJob): void {
    super.drop(job);
    job.cancelExpiry?.();
    if (this.history.delete(job)) this.historyBytes -= bytesOf(job);
    this.byOwnId.delete(job.ownId);
    if (this.byLane.get(job.lane) === job) this.byLane.delete(job.lane);
    this.passOnId(job);
    if (hasEnded(job)) return;
    const newest = this.withId(job.id);
    for (const watcher of job.watchers)
      watcher(newest && newest.serial > job.serial ? newest : undefined);
  }

  protected override redrive(job: MemoryJob): void {
    job.endedAt = job.error = job.expiresAt = job.isReplaced = undefined;
    super.redrive(job);
  }

  /** An id that the kit made means its job again once later jobs of that id are gone. */
  private withId(id: string): MemoryJob | undefined {
    return this.byLane.get(id) ?? this.byOwnId.get(id);
  }

  /** An id whose job has ended or is gone passes to the first of its lane. */
  private passOnId({ lane }: MemoryJob): void {
    const [first] = this.lanes.get(lane);
    const meant = this.byLane.get(lane);
    if (!first || (meant && !hasEnded(meant))) return;
    first.isReplaced = false;
    this.byLane.set(lane, first);
  }

  private expectExpiry(job: MemoryJob): void {
    if (!job.expiresAt) return;
    job.cancelExpiry = this.clock.at(job.expiresAt, () => {
      this.end(job, 'expired');
      this.unreported.push(job.id);
      this.wake();
    });
  }

  private trim(): void {
    const { maxLength = Infinity, maxAge = Infinity, maxBytes = Infinity } = this.retention || {};
    for (const job of this.history) {
      if (this.historyBytes <= maxBytes) break;
      if (job.isPayloadDropped || sizeOf(job.content) < LARGE_PAYLOAD) continue;
      job.isPayloadDropped = true;
      this.historyBytes -= sizeOf(job.content);
    }
    for (const job of this.history) {
      const age = this.clock.now() - job.endedAt!;
      const isPast = age >= GRACE && (this.history.size > maxLength || age >= maxAge);
      if (!isPast && this.historyBytes <= maxBytes) return;
      this.drop(job);
    }
  }
}

function announce(job: MemoryJob): void {
  for (const watcher of job.watchers) watcher(job);
}

function bytesOf({ content, isPayloadDropped, result = '', progress = '' }: MemoryJob): number {
  return OVERHEAD + (isPayloadDropped ? 0 : sizeOf(content)) + sizeOf([result, progress]);
}
