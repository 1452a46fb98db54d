// Controllers written for Nest's Redis transport. They know nothing of this library.
import {
  type CallHandler,
  Catch,
  Controller,
  type ExecutionContext,
  Inject,
  NotFoundException,
  ParseIntPipe,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import {
  CONTEXT,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  RedisContext,
  type RequestContext,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { concat, EMPTY, from, interval, map, of, take, throwError } from 'rxjs';

/** What the controllers and their enhancers did, in order. */
export const trail: unknown[] = [];

export const RESULTS = {
  undefined: undefined,
  null: null,
  false: false,
  zero: 0,
  empty: '',
  date: new Date(0),
  buffer: Buffer.from('hi'),
  lossy: { nan: NaN, map: new Map([[1, 2]]), missing: undefined, holes: [undefined] },
  large: 2 ** 60,
  lookalike: { err: 'no', response: 1, isDisposed: false },
  bigint: 1n,
};

const FAILURES = {
  text: () => new RpcException('No such order'),
  object: () => new RpcException({ code: 404, reason: 'gone' }),
  plain: () => new Error('The password is hunter2'),
  http: () => new NotFoundException(),
};

const guard = {
  canActivate(context: ExecutionContext) {
    trail.push(`guard (${context.getType()})`);
    return context.switchToRpc().getData() !== 'intruder';
  },
};

const interceptor = {
  intercept(_: ExecutionContext, next: CallHandler) {
    trail.push('interceptor');
    return next.handle().pipe(map((result) => ({ result })));
  },
};

const pipe = { transform: (value: unknown) => (trail.push('pipe'), value) };

@Catch(RangeError)
class Rewording {
  catch(error: RangeError) {
    trail.push('filter');
    if (error.message === 'recover') return of('recovered');
    if (error.message === 'break') throw new Error('The filter is broken');
    return throwError(() => ({ reworded: error.message }));
  }
}

@Controller()
class Requests {
  @MessagePattern({ role: 'math', cmd: 'sum' })
  async sum(numbers: number[]) {
    return numbers.reduce((sum, each) => sum + each);
  }

  @MessagePattern(['echo', 7], Transport.REDIS)
  echo(data: unknown) {
    trail.push(data);
    return data;
  }

  @MessagePattern('result')
  result(name: string) {
    return RESULTS[name];
  }

  @MessagePattern('stream')
  stream(kind: string) {
    if (kind === 'empty') return EMPTY;
    if (kind === 'slow') return interval(2).pipe(take(3));
    if (kind === 'gaps') return from([1, undefined, null, 2]);
    const failure = throwError(FAILURES.text);
    return kind === 'failing' ? concat(of(1, 2), failure) : from([1, 2, 3]);
  }

  @MessagePattern('fail')
  fail(kind: string) {
    trail.push(kind);
    throw FAILURES[kind]();
  }

  @MessagePattern('context')
  context(@Payload('id', ParseIntPipe) id: number, @Ctx() context: RedisContext) {
    const isRedis = context instanceof RedisContext;
    return { id, isRedis, channel: context.getChannel(), metadata: context.getMetadata() };
  }
}

@Controller()
@UseGuards(guard)
@UseInterceptors(interceptor)
@UseFilters(Rewording)
class Enhanced {
  @MessagePattern('enhanced')
  answer(@Payload(pipe) data: string) {
    trail.push('handler');
    if (data !== 'fine') throw new RangeError(data);
    return data;
  }

  @EventPattern('enhanced.event')
  hear(@Payload(pipe) _data: string) {
    trail.push('handler');
  }
}

@Controller()
class Events {
  @EventPattern('order.placed')
  bill(order: unknown) {
    trail.push(['bill', order]);
  }

  @EventPattern('order.placed')
  ship(order: unknown) {
    return of(order).pipe(map(() => trail.push(['ship', order])));
  }

  @EventPattern({ event: 'ping' })
  ping(data: unknown) {
    trail.push(data);
    return 'pong';
  }
}

@Controller({ scope: Scope.REQUEST })
class Scoped {
  private calls = 0;

  constructor(@Inject(CONTEXT) private readonly request: RequestContext) {}

  @MessagePattern('scoped')
  describe() {
    return { calls: ++this.calls, pattern: this.request.pattern, data: this.request.data };
  }
}

export const controllers = [Requests, Enhanced, Events, Scoped];
