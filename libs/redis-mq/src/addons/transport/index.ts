export { RedisStreamsServer } from './redis-streams.server.js';
export { RedisStreamsClient } from './redis-streams.client.js';
export { RedisStreamsContext } from './redis-streams.context.js';
export type {
  EventPatternOptions,
  MessagePatternOptions,
  RedisStreamsClientOptions,
  RedisStreamsServerOptions,
} from './options.js';
export type { RedisStreamsEvents, RedisStreamsStatus } from './notifier.js';
export { RequestInterruptedError, RequestTimeoutError } from './errors.js';
