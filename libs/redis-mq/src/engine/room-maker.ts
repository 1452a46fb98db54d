import type { QueueKind } from '../message/contract.js';
import { monotonicTime } from '../support/real-time.js';
import type { Driver, Drivers } from './driver.js';
import type { Room } from './producer/send-buffer.js';
import type { Destination } from './producer/writer.js';

/** While Redis stays full, refused sends do not each search every queue for history. */
const SEARCH_PAUSE = 100;

/** Gives up default history on a server that has refused a send for lack of memory. */
export class RoomMaker {
  /** By the address of a Cluster node, and by whether fresh history goes too. */
  private readonly searches = new Map<string, { room: Promise<Room>; staleAt: number }>();

  constructor(private readonly services: Drivers) {}

  /** Fresh results go only once no queue has older history. Never rejects. */
  async makeRoom(destination: Destination): Promise<Room> {
    const room = await this.dropNear(destination, false);
    return room === 'made' ? room : await this.dropNear(destination, true);
  }

  /** Drops the destination's own history first, then that of every queue with a handler. */
  private async dropNear({ kind, name }: Destination, evenFresh: boolean): Promise<Room> {
    const own = await this.drop(kind, name, evenFresh);
    if (own === 'made') return own;
    const server = this.serverOf(name);
    const subject = `${server} ${evenFresh}`;
    let search = this.searches.get(subject);
    if (!search || monotonicTime() > search.staleAt) {
      const started = (search = {
        room: this.dropAll(server, evenFresh).catch((): Room => 'none'),
        staleAt: Infinity,
      });
      this.searches.set(subject, search);
      void search.room.then(
        (room) => (started.staleAt = room === 'made' ? 0 : monotonicTime() + SEARCH_PAUSE),
      );
    }
    return better(own, await search.room);
  }

  private async dropAll(server: string, evenFresh: boolean): Promise<Room> {
    const known = await this.services.catalog.list('handled');
    let room: Room = 'none';
    for (const { kind, name } of new Map(
      known.map((each) => [each.kind + each.name, each]),
    ).values()) {
      for (const part of await this.services.drivers[kind].partsOf(name)) {
        if (this.serverOf(part) === server)
          room = better(room, await this.drop(kind, part, evenFresh));
      }
    }
    return room;
  }

  private async drop(kind: QueueKind, part: string, evenFresh: boolean): Promise<Room> {
    const driver: Driver = this.services.drivers[kind];
    return (await driver.dropHistory?.(part, evenFresh).catch(() => undefined)) ?? 'none';
  }

  private serverOf(name: string): string {
    const { connections } = this.services;
    return connections.main.addressOf(connections.key(name));
  }
}

function better(a: Room, b: Room): Room {
  return a === 'made' || b === 'none' ? a : b;
}
