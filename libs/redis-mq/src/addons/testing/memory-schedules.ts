import { SendError } from '../../message/errors.js';
import type { Content } from '../../message/message.js';
import type { AddedJob } from '../../queues/job/job-producer.js';
import type {
  Definition,
  Move,
  StoredSchedule,
  Tick,
  TickReply,
} from '../../queues/schedule/schedule.js';
import type { MemoryJobs } from './memory-jobs.js';
import { WakeSignal } from './wake-signal.js';

type MemorySchedule = { -readonly [Field in keyof StoredSchedule]: StoredSchedule[Field] } & {
  /** The last occurrence that was made or skipped. */
  through: number;
  /** When a process last started with it disabled, until one enables it. */
  disabledAt?: number;
};

// These are the values of declare.lua.
const LONGEST_DEPLOY = 600_000;
const TOLERANCE = 500;

/** The schedules of one job. It follows the Lua of queues/schedule. */
export class MemorySchedules {
  readonly signal: WakeSignal;
  /** What each running ticker declares. */
  readonly versions: Map<object, string | undefined> = new Map();
  readonly byId: Map<string, MemorySchedule> = new Map();
  private tickedAt = 0;
  private upSince = 0;

  constructor(private readonly jobs: MemoryJobs) {
    this.signal = new WakeSignal(jobs.clock);
    jobs.onOccurrenceEnd = ({ id, state, occurrence, endedAt }) => {
      const kept = this.byId.get(occurrence!.schedule);
      if (kept) kept.lastRun = { id, state, dueAt: occurrence!.dueAt, endedAt: endedAt! };
    };
  }

  private get now(): number {
    return Math.floor(this.jobs.clock.now());
  }

  set(definition: Definition & { id: string }, content: Content): void {
    if (this.byId.get(definition.id)?.declared) {
      const reason = 'its id is that of a schedule which @OnSchedule declares';
      throw new SendError(`Redis refused a send to "${this.jobs.name}": ${reason}.`, false);
    }
    this.define({ ...definition, content, declared: false });
  }

  setPaused(kept: MemorySchedule, paused: boolean): true {
    if (paused) kept.from = undefined;
    else if (kept.paused) kept.from = (kept.through = this.now) + 1;
    kept.paused = paused;
    this.signal.wake();
    return true;
  }

  disable(id: string): void {
    const kept = this.byId.get(id);
    if (kept?.declared) kept.disabledAt = this.now;
  }

  /** On Redis, a ticker that still runs ends an old disabling within a minute. Here it does so when it leaves. */
  leave(ticker: object): void {
    const kept = this.versions.get(ticker) && this.byId.get(this.jobs.name);
    if (kept && kept.disabledAt !== undefined) this.endDisabling(kept, false);
    this.versions.delete(ticker);
    this.signal.wake();
  }

  occur(kept: MemorySchedule, dueAt: number = this.now): AddedJob {
    const content = kept.content ?? Buffer.from(JSON.stringify({ dueAt }));
    const occurrence = { schedule: kept.id, dueAt };
    return this.jobs.addOccurrence(content, kept, occurrence, kept.overlap !== 'allow');
  }

  tick({ moves, tolerance, declared }: Tick): TickReply {
    const { now } = this;
    const own = declared && this.declare(declared);
    if (own && !own.paused && this.jobs.paused)
      for (const each of [own, this.byId.get(own.id)!]) this.setPaused(each, true);
    const find = (id: string): MemorySchedule | undefined =>
      id === own?.id ? own : this.byId.get(id)?.declared ? undefined : this.byId.get(id);
    const results = moves.map((move) => this.apply(move, find(move.id)));
    const planned = [...this.byId.keys()]
      .flatMap((id) => find(id) ?? [])
      .flatMap((kept) => (kept.paused ? [] : { ...kept, from: this.fromOf(kept) }));
    const first = planned.reduce((least, { from }) => Math.min(least, from), Infinity);
    if (first <= now && tolerance < Number.MAX_SAFE_INTEGER) {
      if (now - Math.max(this.tickedAt, first) > tolerance) this.upSince = now;
      this.tickedAt = now;
    }
    return {
      now,
      upSince: this.upSince,
      results,
      due: planned.filter(({ from }) => from <= now).sort((a, b) => a.from - b.from),
      dueIn: first < Infinity ? Math.max(first - now, 0) : -1,
      declaredFrom: own && (own.paused ? now + 1 : this.fromOf(own)),
      isDeclaredPaused: own?.paused,
    };
  }

  private fromOf({ id, from }: MemorySchedule): number {
    return Math.max(from!, this.byId.get(id)!.through + 1);
  }

  private define(definition: StoredSchedule, from: number = this.now + 1): MemorySchedule {
    const older = this.byId.get(definition.id);
    const isNew = older?.timing !== definition.timing || older.declared !== definition.declared;
    const kept: MemorySchedule = { through: 0, ...older, ...definition, from: older?.from };
    if (isNew && !kept.paused) kept.from = from;
    if (isNew || older.version !== kept.version) this.signal.wake();
    this.byId.set(kept.id, kept);
    return kept;
  }

  /** Gives the schedule as the caller has it: a copy, if another version is the one that is kept. */
  private declare(own: NonNullable<Tick['declared']>): MemorySchedule {
    const kept = this.byId.get(own.id);
    if (kept?.disabledAt !== undefined) this.endDisabling(kept, own.from === undefined);
    if (kept && own.from !== undefined) {
      if (kept.version === own.version) return kept;
      if (kept.declared && [...this.versions.values()].includes(kept.version))
        return { ...kept, ...own };
    }
    const rest = { declared: true, content: undefined, key: undefined, priority: undefined };
    return this.define({ ...own, ...rest }, own.from);
  }

  private endDisabling(kept: MemorySchedule, isStarting: boolean): void {
    const { now } = this;
    if (!isStarting && now - kept.disabledAt! <= LONGEST_DEPLOY) return;
    if (isStarting && !kept.paused && now - this.fromOf(kept) > TOLERANCE)
      kept.from = (kept.through = now) + 1;
    kept.disabledAt = undefined;
  }

  private apply(move: Move, own: MemorySchedule | undefined): TickReply['results'][0] {
    if (own?.timing !== move.timing || own.paused || this.fromOf(own) !== move.from) return 'stale';
    const kept = this.byId.get(own.id)!;
    const overlaps = move.dueAt !== undefined && !this.occur(own, move.dueAt).added;
    kept.through = move.through ?? kept.through;
    kept.skipped = (kept.skipped ?? 0) + move.missed + Number(overlaps);
    own.from = move.next;
    return overlaps ? 'overlapped' : 'moved';
  }
}
