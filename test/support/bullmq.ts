/** Shaped like BullMQ's class, which names each error after its own subclass. */
class UnrecoverableError extends Error {
  constructor(message: string) {
    super(message);
    this.name = this.constructor.name;
  }
}

class NoSuchCustomer extends UnrecoverableError {}

/** One of each sort of error that BullMQ does not retry. */
export const bullmqUnrecoverables: Error[] = [
  new UnrecoverableError('No such customer'),
  new NoSuchCustomer('No such customer'),
  Object.assign(new Error('No such customer'), { name: 'UnrecoverableError' }),
];
