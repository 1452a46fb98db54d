import type { Destination, Outgoing } from '../../engine/producer/writer.js';
import { type Bytes, toBuffer } from '../../message/message.js';
import type { AddedJob } from '../../queues/job/job-producer.js';
import type {
  OutgoingSchedule,
  ScheduleStore,
  TickSession,
} from '../../queues/schedule/schedule.js';
import type { MemoryStore } from './memory-store.js';

/** The schedules of a kit. */
export class MemoryScheduleStore implements ScheduleStore {
  constructor(private readonly store: MemoryStore) {}

  async write({ name }: Destination, message: Outgoing): Promise<string> {
    const { schedule, key, content } = message as OutgoingSchedule;
    this.store.schedules(name).set({ ...schedule, key }, toBuffer(content as Bytes));
    this.store.jobs(name).isUsed = true;
    return '1';
  }

  open(job: string, wake: () => void): TickSession {
    const schedules = this.store.schedules(job);
    const stop = schedules.signal.add(wake);
    return {
      async tick(tick) {
        schedules.versions.set(wake, tick.declared?.version);
        return schedules.tick(tick);
      },
      report() {},
      close() {
        stop();
        schedules.leave(wake);
      },
    };
  }

  async jobs(): Promise<string[]> {
    return [...this.store.schedulesByJob.keys()];
  }

  async list(job: string, start: string, limit: number): ReturnType<ScheduleStore['list']> {
    const compare = (a: string, b: string): number => toBuffer(a).compare(toBuffer(b));
    const rest = [...(this.store.schedulesByJob.get(job)?.byId.values() ?? [])]
      .filter(({ id }) => compare(id, start) >= 0)
      .sort((a, b) => compare(a.id, b.id));
    return { now: this.store.clock.now(), schedules: rest.slice(0, limit), next: rest[limit]?.id };
  }

  async remove(job: string, id: string): Promise<boolean> {
    return this.store.schedules(job).byId.delete(id);
  }

  async trigger(job: string, id: string): Promise<AddedJob | undefined> {
    const schedules = this.store.schedules(job);
    const kept = schedules.byId.get(id);
    return kept && schedules.occur(kept);
  }

  async setPaused(job: string, id: string, paused: boolean): Promise<true | undefined> {
    const schedules = this.store.schedules(job);
    const kept = schedules.byId.get(id);
    return kept && schedules.setPaused(kept, paused);
  }

  async disable(job: string): Promise<void> {
    this.store.schedulesByJob.get(job)?.disable(job);
  }
}
