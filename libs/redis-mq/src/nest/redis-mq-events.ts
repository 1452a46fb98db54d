import { Observable } from 'rxjs';
import { inCleanContext } from '../support/clean-context.js';
import type { EventBus, RedisMqEvent } from '../message/events.js';
import { guarded } from './guarded-observable.js';

/** The events of one or more types. */
export type EventOf<Type extends RedisMqEvent['type']> = Extract<RedisMqEvent, { type: Type }>;

/** What happens to messages and connections in this process. */
export class RedisMqEvents {
  constructor(private readonly bus: EventBus) {}

  /** Emits the events of the given types, or all. An observer that throws harms nothing. */
  on<Type extends RedisMqEvent['type'] = RedisMqEvent['type']>(
    ...types: Type[]
  ): Observable<EventOf<Type>> {
    const isWanted = (type: string): boolean => types.length === 0 || types.includes(type as Type);
    const events = new Observable<EventOf<Type>>((subscriber) =>
      this.bus.listen(
        (event) =>
          isWanted(event.type) && inCleanContext(() => subscriber.next(event as EventOf<Type>)),
        {
          successes: isWanted('handled'),
        },
      ),
    );
    return guarded(events, (error) => this.bus.fault('An event listener', error));
  }
}
