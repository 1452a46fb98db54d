import { beforeEach, describe, expect, it } from '@jest/globals';
import {
  type ExecutionContext,
  Inject,
  Injectable,
  Scope,
  SetMetadata,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common';
import { Reflector, REQUEST } from '@nestjs/core';
import { OnStreamMessage } from 'nestjs-redis-mq';
import { useApps } from '../support/app.js';
import { outcomeOf } from '../support/outcome.js';
import { useRedis } from '../support/redis.js';

const start = useApps(useRedis());

let steps: unknown[];
beforeEach(() => void (steps = []));

@Injectable()
class Guard {
  constructor(private readonly reflector: Reflector) {}
  canActivate(context: ExecutionContext) {
    return steps.push(`guard ${this.reflector.get('role', context.getHandler())}`) > 0;
  }
}
class Interceptor {
  intercept = (_, next) => (steps.push('interceptor'), next.handle());
}
class Pipe {
  transform = (value) => (steps.push('pipe'), value);
}
class Filter {
  catch = () => steps.push('filter');
}

const On = OnStreamMessage('orders', { group: 'billing', attempts: 1 });
const enhancers = [
  SetMetadata('role', 'admin'),
  UseGuards(Guard),
  UseInterceptors(Interceptor),
  UsePipes(Pipe),
  UseFilters(Filter),
];
const Enhanced: MethodDecorator = (...args) => enhancers.forEach((each) => each(...args));

const wrap = (inner) =>
  function (this: unknown, ...args) {
    steps.push('wrapper');
    return inner.apply(this, args);
  };
const Wrap: MethodDecorator = (_, __, descriptor: PropertyDescriptor) => {
  descriptor.value = wrap(descriptor.value);
};
/** Gives a new descriptor, and copies the metadata. */
const Copy: MethodDecorator = (_, __, { value: inner, ...rest }: PropertyDescriptor) => {
  const value: any = wrap(inner);
  for (const key of Reflect.getMetadataKeys(inner)) {
    Reflect.defineMetadata(key, Reflect.getMetadata(key, inner), value);
  }
  return { ...rest, value };
};

function fail(): void {
  steps.push('handler');
  throw new Error('Declined');
}

function hostWith(...decorators: MethodDecorator[]) {
  class Host {
    handle() {
      fail();
    }
  }
  // As compiled code does.
  const descriptor = Object.getOwnPropertyDescriptor(Host.prototype, 'handle');
  const decorated = Reflect.decorate(decorators, Host.prototype, 'handle', descriptor);
  Object.defineProperty(Host.prototype, 'handle', decorated);
  return Host;
}

async function expectEachOnce(Host, wrappers: number) {
  await outcomeOf(await start({ providers: [Host] }), 1);
  const inner = [...Array(wrappers).fill('wrapper'), 'handler'];
  expect(steps).toEqual(['guard admin', 'interceptor', 'pipe', ...inner, 'filter']);
}

const orders = (names: string[]): string[][] =>
  names.length === 0
    ? [[]]
    : names.flatMap((first, at) => orders(names.toSpliced(at, 1)).map((rest) => [first, ...rest]));

describe('the enhancers and metadata of a wrapped method work, each once', () => {
  const decorators = { On, Enhanced, Wrap, Copy };

  it.each(orders(Object.keys(decorators)))('under @%s @%s @%s @%s', (...names) =>
    expectEachOnce(hostWith(...names.map((name) => decorators[name])), 2),
  );

  it('between two wrappers, in compiled code', () => {
    class Host {
      @On
      @Wrap
      @Enhanced
      @Wrap
      handle() {
        fail();
      }
    }
    return expectEachOnce(Host, 2);
  });

  it.each(orders(['On', 'Enhanced', 'Wrap']))('without Reflect.decorate: %s %s %s', (...names) => {
    const Host = hostWith();
    const descriptor = Object.getOwnPropertyDescriptor(Host.prototype, 'handle')!;
    for (const name of names) decorators[name](Host.prototype, 'handle', descriptor);
    Object.defineProperty(Host.prototype, 'handle', descriptor);
    return expectEachOnce(Host, 1);
  });

  it('when it is inherited', () =>
    expectEachOnce(class extends hostWith(Wrap, On, Enhanced) {}, 1));

  it('when a subclass overrides it, and repeats a guard', () => {
    class Child extends hostWith(On, Enhanced) {
      @Wrap
      @UseGuards(Guard)
      override handle() {
        super.handle();
      }
    }
    return expectEachOnce(Child, 1);
  });

  it('when the prototype gets another', () => {
    const Host = hostWith(Enhanced, Wrap, On);
    Host.prototype.handle = wrap(Host.prototype.handle);
    return expectEachOnce(Host, 2);
  });

  it('when the instance gets another, in its constructor and in a hook', () => {
    class Host extends hostWith(On, Enhanced) {
      constructor() {
        super();
        this.handle = wrap(this.handle);
      }
      onModuleInit() {
        this.handle = wrap(this.handle);
      }
    }
    return expectEachOnce(Host, 2);
  });
});

it('runs the guards on both sides of a wrapper, and lets the outer metadata win', async () => {
  const outer = UseGuards({ canActivate: () => steps.push('outer') > 0 });
  const Host = hostWith(On, SetMetadata('role', 'owner'), outer, Wrap, Enhanced);
  await outcomeOf(await start({ providers: [Host] }), 1);
  expect(steps.slice(0, 2)).toEqual(['guard owner', 'outer']);
});

it('gives a handler that is declared anew none of the enhancers of its base', async () => {
  class Child extends hostWith(On, Enhanced) {
    @On
    override handle() {}
  }
  await outcomeOf(await start({ providers: [Child] }), 1);
  expect(steps).toEqual([]);
});

it('makes a hidden request-scoped guard for each message', async () => {
  @Injectable({ scope: Scope.REQUEST })
  class Scoped {
    constructor(@Inject(REQUEST) private readonly request: any) {}
    canActivate = () => (steps.push(this.request.data), false);
  }
  const app = await start({ providers: [hostWith(Wrap, On, UseGuards(Scoped))] });
  await outcomeOf(app, 1);
  await outcomeOf(app, 2);
  expect(steps).toEqual([1, 2]);
});
