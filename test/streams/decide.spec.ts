import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { InvalidPayloadError, PostponeError, UnrecoverableError } from 'nestjs-redis-mq';
import {
  decide,
  afterCrash,
  type RetryPolicy,
} from '../../libs/redis-mq/src/engine/consumer/decide.js';

const error = new Error('no');
const policy = { attempts: 10, backoff: 1_000 };
const delayOf = (attempt: number, backoff: RetryPolicy['backoff'], random = 0) =>
  (decide(error, attempt, { attempts: Infinity, backoff }, random) as { delay: number }).delay;

describe('decide', () => {
  it('retries until the last attempt', () => {
    expect(decide(error, 9, policy, 0)).toMatchObject({ type: 'retry', error });
    expect(decide(error, 10, policy, 0)).toEqual({ type: 'dead-letter', attempts: 10, error });
  });

  it.each([new UnrecoverableError('no'), new InvalidPayloadError('no')])(
    'dead-letters %s at once',
    (fatal) => expect(decide(fatal, 1, policy, 0).type).toBe('dead-letter'),
  );

  it('postpones even at the last attempt', () => {
    expect(decide(new PostponeError(5), 10, policy, 0)).toEqual({ type: 'postpone', delay: 5 });
  });

  it('doubles the delay up to five minutes, or keeps a first delay that is longer', () => {
    const delays = [1, 2, 3, 9, 10, 5_000].map((attempt) => delayOf(attempt, 1_000));
    expect(delays).toEqual([1_000, 2_000, 4_000, 256_000, 300_000, 300_000]);
    expect(delayOf(3, 3_600_000)).toBe(3_600_000);
    expect(delayOf(5_000, 0)).toBe(0);
  });

  it('adds at most a quarter as jitter', () => {
    expect(delayOf(1, 1_000, 1)).toBe(1_250);
    const random = fc.double({ min: 0, max: 1, noNaN: true });
    const check = (attempt: number, first: number, chance: number) => {
      const [plain, jittered] = [delayOf(attempt, first), delayOf(attempt, first, chance)];
      return Number.isInteger(jittered) && jittered >= plain && jittered <= Math.ceil(plain * 1.25);
    };
    fc.assert(fc.property(fc.integer({ min: 1, max: 50 }), fc.nat(1e6), random, check), {
      seed: 1,
    });
  });

  it('takes the delay of a function as it is', () => {
    expect(delayOf(3, (attempt, cause) => (cause === error ? attempt * 1e6 : 0), 1)).toBe(3e6);
  });

  it.each([() => NaN, () => -1, () => Infinity, () => undefined, () => JSON.parse('')])(
    'falls back on the default for the function %s',
    (backoff) => expect(delayOf(2, backoff)).toBe(2_000),
  );
});

describe('afterCrash', () => {
  it.each([
    [undefined, 10, 'run'],
    [{ count: 1, isPoison: false }, 2, 'run'],
    [{ count: 2, isPoison: false }, 3, 'isolate'],
    [{ count: 1, isPoison: false }, 10, 'isolate'],
    [{ count: 5, isPoison: false }, 11, 'isolate'],
    [{ count: 3, isPoison: true }, 10, 'isolate'],
    [{ count: 3, isPoison: true }, 11, 'dead-letter'],
  ])('after the crashes %j, at attempt %i: %s', (crash, attempt, verdict) => {
    expect(afterCrash({ id: '1-0', source: 's', content: [], attempt, crash }, policy)).toBe(
      verdict,
    );
  });
});
