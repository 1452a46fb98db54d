import type { RedisBroker } from '../../broker/redis-broker.js';
import { open } from '../../message/wire.js';
import { HEADERS, isRequest } from './inbox-layout.js';
import { Replier } from './replier.js';

/** If this dead letter is a request, tells its caller, who might otherwise wait for ever. */
export async function failDeadRequest(
  broker: RedisBroker,
  pattern: string,
  group: string,
  id: string,
): Promise<void> {
  const [queue] = await broker.queues({ kind: 'stream', name: pattern, group });
  const [letter] = await queue!.readDead([id]);
  const headers = letter && open(letter.content).metadata?.headers;
  if (!headers || !isRequest(headers)) return;
  const replier = new Replier(broker.connections, group);
  await replier.run(headers[HEADERS.client]!, [['fail', headers[HEADERS.request]!, '', 0, '']]);
}
