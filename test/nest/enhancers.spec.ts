import { once } from 'node:events';
import { describe, expect, it } from '@jest/globals';
import {
  BadRequestException,
  Catch,
  Controller,
  type ExecutionContext,
  HttpException,
  Injectable,
  SetMetadata,
  UnauthorizedException,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, APP_PIPE, Reflector } from '@nestjs/core';
import { RpcException } from '@nestjs/microservices';
import { OnStreamMessage, PostponeError } from 'nestjs-redis-mq';
import { catchError, EMPTY, NEVER, finalize, of, Subject, tap, throwError } from 'rxjs';
import { useApps } from '../support/app.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';
import { onOrders } from '../support/streams.js';
import { until } from '../support/until.js';

const start = useApps(useRedis());

const OnOrders = () => OnStreamMessage('orders', { group: 'billing', backoff: 60_000 });
const fail = (error: unknown = new Error('no')): never => {
  throw error;
};

/** One enhancer of each kind, as classes, that write their name into `steps`. */
function tracers(steps: string[], level: string) {
  class Guard {
    canActivate = () => steps.push(`${level} guard`) > 0;
  }
  class Interceptor {
    intercept = (_, next) => (steps.push(`${level} interceptor`), next.handle());
  }
  class Pipe {
    transform = (value) => (steps.push(`${level} pipe`), value);
  }
  class Filter {
    catch = () => void steps.push(`${level} filter`);
  }
  return { Guard, Interceptor, Pipe, Filter };
}

const startWith = (decorator: ClassDecorator, handle: () => unknown = () => {}) => {
  const Handlers = onOrders(handle, { backoff: 60_000 });
  decorator(Handlers);
  return start({ providers: [Handlers] });
};

describe.each([
  ['a provider', (Host) => ({ providers: [Host] })],
  ['a controller', (Host) => (Controller()(Host), { controllers: [Host] })],
  ['a useClass provider', (Host) => ({ providers: [{ provide: 'host', useClass: Host }] })],
  [
    'a factory provider',
    (Host) => ({ providers: [{ provide: Host, useFactory: () => new Host() }] }),
  ],
  ['a value provider', (Host) => ({ providers: [{ provide: 'host', useValue: new Host() }] })],
])('on %s', (_, register) => {
  it('enhancers of the class and the method run in Nest’s order', async () => {
    const steps: string[] = [];
    const [outer, inner] = [tracers(steps, 'class'), tracers(steps, 'method')];

    @UseGuards(outer.Guard)
    @UseInterceptors(outer.Interceptor)
    @UsePipes(outer.Pipe)
    @UseFilters(outer.Filter)
    class Host {
      @OnOrders()
      @UseGuards(inner.Guard)
      @UseInterceptors(inner.Interceptor)
      @UsePipes(inner.Pipe)
      @UseFilters(inner.Filter)
      handle(_order: unknown) {
        steps.push('handler');
        fail();
      }
    }

    await outcomeOf(await start(register(Host)), 1);
    expect(steps).toEqual([
      ...['guard', 'interceptor', 'pipe'].flatMap((kind) => [`class ${kind}`, `method ${kind}`]),
      'handler',
      'method filter',
    ]);
  });
});

describe('a guard', () => {
  it('is injected, and sees an rpc context and the handler’s metadata', async () => {
    let seen: unknown;
    @Injectable()
    class Roles {
      constructor(private readonly reflector: Reflector) {}
      canActivate(context: ExecutionContext) {
        const rpc = context.switchToRpc();
        const role = this.reflector.get('role', context.getHandler());
        seen = [
          context.getType(),
          context.getClass(),
          role,
          rpc.getData(),
          rpc.getContext().headers,
        ];
        return true;
      }
    }
    class Host {
      @OnOrders()
      @UseGuards(Roles)
      @SetMetadata('role', 'admin')
      handle() {}
    }
    await outcomeOf(await start({ providers: [Host] }), 7, { a: 'b' });
    expect(seen).toEqual(['rpc', Host, 'admin', 7, { a: 'b' }]);
  });

  it.each([
    ['gives false', () => false, 'dead-lettered'],
    ['resolves to false', () => Promise.resolve(false), 'dead-lettered'],
    ['emits false', () => of(false), 'dead-lettered'],
    ['throws a 401', () => fail(new UnauthorizedException()), 'dead-lettered'],
    ['throws an RpcException', () => fail(new RpcException('no')), 'dead-lettered'],
    ['throws a 429', () => fail(new HttpException('busy', 429)), 'retried'],
    ['throws a 408', () => fail(new HttpException('slow', 408)), 'retried'],
    ['throws a 499', () => fail(new HttpException('no', 499)), 'dead-lettered'],
    ['throws a 500', () => fail(new HttpException('broken', 500)), 'retried'],
    ['throws a 503', () => fail(new HttpException('down', 503)), 'retried'],
    ['breaks', () => fail(), 'retried'],
  ])('that %s keeps the handler from running', async (_, canActivate, type) => {
    let runs = 0;
    const app = await startWith(UseGuards({ canActivate }), () => runs++);
    expect(await outcomeOf(app, 1)).toMatchObject({ type, attempt: 1 });
    expect(runs).toBe(0);
  });
});

describe('a pipe', () => {
  it.each([
    [new BadRequestException(), 'dead-lettered'],
    [new Error('the database is down'), 'retried'],
  ])('that throws %s has the message %s', async (error, type) => {
    const app = await startWith(UsePipes({ transform: () => fail(error) }));
    expect(await outcomeOf(app, 1)).toMatchObject({ type });
  });

  it.each([
    [new BadRequestException(), 'dead-lettered'],
    [new Error('the database is down'), 'postponed'],
  ])('that throws %s under an interceptor that postpones has it %s', async (error, type) => {
    const postpone = catchError(() => fail(new PostponeError(60_000)));
    const app = await startWith((Handlers) => {
      UsePipes({ transform: () => fail(error) })(Handlers);
      UseInterceptors({ intercept: (_, next) => next.handle().pipe(postpone) })(Handlers);
    });
    expect(await outcomeOf(app, 1)).toMatchObject({ type });
  });

  it('does not turn the handler’s own 400 into a refusal', async () => {
    const pipe = UsePipes({ transform: (value) => value });
    const app = await startWith(pipe, () => fail(new BadRequestException()));
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'retried' });
  });
});

describe('an interceptor', () => {
  it('sees the handler’s result', async () => {
    const results: unknown[] = [];
    const intercept = (_, next) => next.handle().pipe(tap((result) => results.push(result)));
    await outcomeOf(await startWith(UseInterceptors({ intercept }), () => of(1, 2)), 1);
    expect(results).toEqual([1, 2]);
  });

  it.each([
    ['skips the handler', () => EMPTY],
    ['recovers from its error', (_, next) => next.handle().pipe(catchError(() => of(null)))],
  ])('that %s acknowledges the message', async (_, intercept) => {
    const app = await startWith(UseInterceptors({ intercept }), () => fail());
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'handled' });
  });
});

describe('a filter', () => {
  it.each([
    ['returns', () => {}],
    ['resolves', () => Promise.resolve()],
    ['emits', () => of('mended')],
    ['emits an error', () => throwError(() => new Error('another'))],
    ['throws', () => fail(new Error('another'))],
  ])('that %s sees the error and changes nothing', async (_, answer) => {
    const error = new Error('no');
    const seen: unknown[] = [];
    const filter = {
      catch: (...[cause, host]: any[]) => (seen.push(cause, host.getType()), answer()),
    };
    const app = await startWith(UseFilters(filter), () => fail(error));
    expect(await outcomeOf(app, 1)).toMatchObject({ type: 'retried', error });
    expect(seen).toEqual([error, 'rpc']);
  });

  it('sees only what it catches', async () => {
    const seen: unknown[] = [];
    @Catch(RangeError)
    class Filter {
      catch = (error: Error) => void seen.push(error.message);
    }
    const errors = [new Error('other'), new RangeError('range')];
    const app = await startWith(UseFilters(Filter), () => fail(errors.shift()));
    await outcomeOf(app, 1);
    await outcomeOf(app, 2);
    expect(seen).toEqual(['range']);
  });
});

describe('global enhancers', () => {
  it.each([
    [undefined, ['pipe']],
    [['guards'], ['guard', 'pipe']],
    [
      ['interceptors', 'filters'],
      ['interceptor', 'pipe', 'filter'],
    ],
  ] as const)('with globalEnhancers %j are %j', async (globalEnhancers, expected) => {
    const steps: string[] = [];
    const { Guard, Interceptor, Pipe, Filter } = tracers(steps, 'global');
    const providers = [
      onOrders(() => fail()),
      { provide: APP_GUARD, useClass: Guard },
      { provide: APP_INTERCEPTOR, useClass: Interceptor },
      { provide: APP_PIPE, useClass: Pipe },
      { provide: APP_FILTER, useClass: Filter },
    ];
    await outcomeOf(await start({ options: { globalEnhancers }, providers }), 1);
    expect(steps).toEqual(expected.map((kind) => `global ${kind}`));
  });
});

describe.each([
  ['alone', () => {}],
  ['under a guard', UseGuards({ canActivate: () => true })],
  ['under an interceptor', UseInterceptors({ intercept: (_, next) => next.handle() })],
])('an Observable result, %s,', (_, decorator) => {
  it.each([
    ['is empty', () => EMPTY, 'handled'],
    ['errors', () => throwError(() => new Error('no')), 'retried'],
    ['errors inside a promise', async () => throwError(() => new Error('no')), 'retried'],
  ])('that %s', async (_, handle, type) => {
    expect(await outcomeOf(await startWith(decorator, handle), 1)).toMatchObject({ type });
  });

  it('does not acknowledge at its first value', async () => {
    const result = new Subject();
    const outcome = outcomeOf(await startWith(decorator, () => result), 1);
    await until(() => result.observed);
    result.next('progress');
    setImmediate(() => result.error(new Error('no')));
    expect(await outcome).toMatchObject({ type: 'retried' });
  });

  it('is unsubscribed from at the timeout', async () => {
    let isEnded = false;
    const Handlers = onOrders(() => NEVER.pipe(finalize(() => (isEnded = true))), { timeout: 20 });
    decorator(Handlers);
    const { error } = await outcomeOf(await start({ providers: [Handlers] }), 1);
    expect([error?.name, isEnded]).toEqual(['HandlerTimeoutError', true]);
  });

  it('is not subscribed to if it comes after the timeout', async () => {
    const result = new Subject();
    let hasCome = false;
    const handle = async (_, { signal }) => {
      await once(signal, 'abort');
      setImmediate(() => (hasCome = true));
      return result;
    };
    const Handlers = onOrders(handle, { timeout: 20, attempts: 1 });
    decorator(Handlers);
    await outcomeOf(await start({ providers: [Handlers] }), 1);
    await until(() => hasCome);
    expect(result.observed).toBe(false);
  });
});
