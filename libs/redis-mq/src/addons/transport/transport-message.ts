import { DeliveryContext, type InFlight } from '../../engine/consumer/in-flight.js';

/** A message as a controller sees it. Entry ids repeat across patterns, so its id names the pattern. */
export class TransportMessage extends DeliveryContext {
  override readonly id: string;
  readonly #inFlight: InFlight;

  constructor(inFlight: InFlight) {
    super(inFlight);
    this.id = `${this.source}/${inFlight.delivery.id}`;
    this.#inFlight = inFlight;
  }

  get inFlight(): InFlight {
    return this.#inFlight;
  }
}
