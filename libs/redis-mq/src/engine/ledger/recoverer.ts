import { runInSteps } from '../../redis/queue-key.js';
import type { SharedConnection } from '../../redis/shared-connection.js';
import type { Ledger } from './ledger.js';
import * as lua from './lua.generated.js';

/** How long a worker must look dead. Long enough for one that was only cut off to reconnect. */
const GRACE = 1_750;
/** After an outage, the least time that the others get to come back, however short the lease. */
const LEAST_OUTAGE_GRACE = 3_000;
/** The most that counts of the time between two heartbeats. A longer gap means that Redis or this process stalled. */
const LONGEST_GAP = 1_000;

/** What one heartbeat has seen of the other workers of its queue. */
export interface Sighting {
  /** Redis's time. */
  readonly now: number;
  /** The lease and the presence channel of the worker that sent it. */
  readonly lease: number;
  readonly channel: string;
  /** Each that looks dead, with its last heartbeat, and 1 if Redis has restarted or failed over since then. */
  readonly missing: [name: Buffer, seen: number, wasOnOtherServer: number][];
}

/** What came of a sighting. */
export interface Recovery {
  /** Messages that are ready again. */
  readonly count: number;
  /** Milliseconds until another worker can be declared dead. */
  readonly decideIn: number;
  /** Whether every worker has had time to come back from the last outage. */
  readonly isSettled: boolean;
}

/** What this process has seen of one queue. Times are Redis's. */
interface Watch {
  /** By name: a worker's last heartbeat, and for how long it has been seen to look dead since. */
  absences: Map<string, { seen: number; duration: number }>;
  /** The first sighting after the last outage. Unset until then. */
  backAt: number | undefined;
  lastAt: number | undefined;
}

/**
 * Takes over the messages of dead workers. A worker is dead once this process has watched it look so for long enough.
 *
 * An outage wipes every presence and makes every heartbeat stale. So a worker not heard from since the
 * last outage gets a whole lease. The time adds up across outages, so that a dead one is still found.
 */
export class Recoverer {
  /** By ledger, since one node of a Cluster can be down alone. */
  private readonly watches = new Map<Ledger, Watch>();

  constructor(connection: SharedConnection) {
    connection.watch((state) => {
      if (state === 'down') for (const ledger of this.watches.keys()) this.noteOutage(ledger);
    });
  }

  add(ledger: Ledger): void {
    this.watches.set(ledger, { absences: new Map(), backAt: -Infinity, lastAt: undefined });
  }

  remove(ledger: Ledger): void {
    this.watches.delete(ledger);
  }

  noteOutage(ledger: Ledger): void {
    const watch = this.watches.get(ledger);
    if (watch) watch.backAt = watch.lastAt = undefined;
  }

  async recover(ledger: Ledger, { now, lease, channel, missing }: Sighting): Promise<Recovery> {
    const watch = this.watches.get(ledger)!;
    const { absences: earlier, lastAt = now, backAt = now } = watch;
    const elapsed = Math.min(Math.max(now - lastAt, 0), LONGEST_GAP, lease / 4);
    const outageGrace = Math.max(lease, LEAST_OUTAGE_GRACE);
    Object.assign(watch, { absences: new Map(), lastAt: now, backAt });
    const dead: [name: string, seen: number][] = [];
    let decideIn = Infinity;
    for (const [rawName, seen, wasOnOtherServer] of missing) {
      const name = rawName.toString();
      const known = earlier.get(name);
      const duration = known?.seen === seen ? known.duration + elapsed : 0;
      const grace = wasOnOtherServer || seen < backAt ? outageGrace : Math.min(GRACE, lease / 2);
      watch.absences.set(name, { seen, duration });
      if (duration >= grace) dead.push([name, seen]);
      else decideIn = Math.min(decideIn, grace - duration);
    }

    let count = 0;
    for (const worker of dead)
      count += await runInSteps(() => ledger.run(lua.reap, [channel, ...worker]));
    return { count, decideIn, isSettled: now - backAt >= outageGrace };
  }
}
