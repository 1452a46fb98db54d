export { RedisMqModule, type RedisMqModuleAsyncOptions } from './nest/redis-mq.module.js';
export type { HandlerOverride, RedisMqModuleOptions } from './nest/module-options.js';
export { InjectRedis, REDIS_CLIENT } from './nest/redis-client.js';
export type { ConnectionOption } from './redis/client-factory.js';

export {
  OnChannel,
  OnDelayedMessage,
  OnListItem,
  OnPattern,
  OnStreamMessage,
} from './nest/handler.decorators.js';
export type {
  Backoff,
  ChannelHandlerOptions,
  DurableHandlerOptions,
  HandlerDefaults,
  ListHandlerOptions,
  StreamHandlerOptions,
} from './consumer/handler-options.js';
export { BatchContext, MessageContext } from './message/context.js';

export { type AddManyOptions, type AddOptions, StreamProducer } from './stream/stream-producer.js';
export { ListProducer, type PushManyOptions, type PushOptions } from './list/list-producer.js';
export { ChannelProducer } from './pubsub/channel-producer.js';
export { DelayedProducer, type ScheduleOptions } from './delayed/delayed-producer.js';
export type { SendOptions } from './producer/send-options.js';

export { type ObserveStreamOptions, StreamReader } from './stream/stream-reader.js';
export { ChannelSubscriber, type SubscribeOptions } from './pubsub/channel-subscriber.js';
export type { ObservedMessage } from './consumer/observe.js';

export {
  type Contract,
  defineChannel,
  defineDelayedSet,
  defineList,
  defineStream,
} from './message/contract.js';
export { type Codec, type CodecOption, jsonCodec } from './message/codec.js';
export type { Retention, StreamPosition } from './message/stream-terms.js';

export {
  type ClearOptions,
  type DeadLetterCount,
  type DeadLetterOptions,
  type PeekOptions,
  type ProgressOptions,
  RedisMqAdmin,
} from './admin/redis-mq-admin.js';
export type { QueueReport } from './admin/overview.js';
export type { RangeOptions } from './admin/stream-operations.js';
export type { DeadLetter, QueuedMessage, StoredMessage } from './admin/stored-message.js';
export type { GroupTarget, Target, ViewTarget } from './admin/target.js';
export type { ConsumerInfo } from './stream/stream-admin.js';
export type { QueueStats } from './durable/queue.js';

export { type EventOf, RedisMqEvents } from './nest/redis-mq-events.js';
export type { RedisMqEvent } from './message/events.js';

export {
  ConfigurationError,
  HandlerTimeoutError,
  InvalidPayloadError,
  PostponeError,
  SendError,
  UnrecoverableError,
} from './message/errors.js';
