export {
  type AdvanceOptions,
  type DeliverOptions,
  RedisMqTestKit,
  type TestKitOptions,
} from './test-kit.js';
export type { MessageOutcome, SendTarget, SentMessage } from './messages.js';
