import { present } from '../../../message/stored-message.js';
import type { Delivery, Source } from '../../../engine/consumer/source.js';
import {
  type HandlerDeclaration,
  resolveSubscription,
} from '../../../engine/consumer/subscription.js';
import type { RedisMqEvent } from '../../../message/events.js';
import { KINDS } from '../../../message/kinds.js';
import { channelMode, patternMode } from '../../../queues/pubsub/channel-options.js';
import { partitionsOf } from '../../../queues/stream/partitioning.js';
import { observerMode } from '../../../queues/stream/stream-options.js';
import { plural } from '../../../support/format.js';
import type { Client } from '../client.js';
import { command } from '../command.js';
import { EXIT, Failure, UsageError } from '../failure.js';
import { KIND_HELP, locate } from '../locate.js';
import { headersText, messageJson, payloadText } from '../messages.js';
import { choice, integer, refuse, value, type Values } from '../options.js';
import { formatTime, place } from '../times.js';

const PAGE = 100;

const options = {
  from: value('place', '15m (ago), an ISO time, after an entry id, or beginning', place),
  last: value('count', 'Start this many entries back, in each partition', integer(1, 9_999), 'n'),
  count: value('count', 'End after this many messages', integer(1)),
  kind: choice(['stream', 'channel', 'pattern'], KIND_HELP),
};

export const tail = command({
  usage: 'tail <name>',
  summary: 'Follow a stream, channel or pattern until Ctrl-C',
  description:
    'It joins no group and takes nothing. On a stream it starts at the latest entry, and misses nothing ' +
    'across a reconnect. A list, delayed set or job cannot be followed: Redis shows ' +
    'an arrival there only to the one reader that takes it. Use peek for those.',
  examples: ['redis-mq tail orders --from 5m', "redis-mq tail 'news.*' --kind pattern --json"],
  options,
  async run({ client, terminal, isJson }, values, name) {
    const isStream = values.kind === undefined || values.kind === 'stream';
    const declarations = isStream
      ? await streamDeclarations(client, name, values)
      : [channelDeclaration(name, values)];
    // This reads sources, since the library's Observables leave out what has expired or does not
    // decode, and cannot wait for a slow pipe.
    const sources = declarations.flatMap((declaration) =>
      client.redis.sources(resolveSubscription(declaration)),
    );
    const lineOf = ({ id, source, content }: Delivery): string => {
      const partition = source === name ? '' : `${source.slice(name.length + 1)}/`;
      const message = present(partition + id, content, undefined);
      const origin = isStream ? { id: message.id } : { id: undefined, channel: source };
      if (isJson) return JSON.stringify({ ...messageJson(message), ...origin });
      const time = formatTime(isStream ? new Date(parseInt(id)) : new Date());
      const parts = [time, origin.id ?? source, headersText(message), payloadText(message)];
      return parts.filter((part) => part !== undefined).join('  ');
    };

    client.events.listen((event) => terminal.note(...notesOf(event)));
    const onOpen = (): void => terminal.note(`Following ${name}. Ctrl-C ends it.`);
    let left = values.count ?? Infinity;
    for await (const deliveries of follow(sources, terminal.interruption(), onOpen)) {
      await terminal.print(deliveries.slice(0, left).map(lineOf));
      left -= deliveries.length;
      if (left <= 0) return;
    }
  },
});

async function streamDeclarations(
  client: Client,
  name: string,
  { from, last, kind }: Values<typeof options>,
): Promise<HandlerDeclaration[]> {
  if (from && last) throw new UsageError('Give --from or --last, not both.');
  const hint = 'Add --kind channel, --kind pattern, or --kind stream to wait for a new stream.';
  const queue = await locate(client, name, kind && 'stream', hint);
  if (!KINDS[queue.kind].hasGroups) {
    const { noun } = KINDS[queue.kind];
    throw new Failure(`"${name}" is a ${noun}, which cannot be tailed.`, EXIT.failed, [
      'Redis shows an arrival there only to the one reader that takes it, and a worker would lose it.',
      'Use peek to see what is waiting, or stats --watch to see it move.',
    ]);
  }
  const start = from?.(await client.now()) ?? 'latest';
  return Promise.all(
    partitionsOf(name, queue.partitions).map(async ({ name: source }) => {
      const newest =
        last && (await client.admin.range(source, { limit: last + 1, newestFirst: true }));
      const position = newest ? (newest[last]?.id ?? 'beginning') : start;
      return { name: 'tail', mode: observerMode, source, options: { from: position } };
    }),
  );
}

function channelDeclaration(
  source: string,
  { from, last, kind }: Values<typeof options>,
): HandlerDeclaration {
  refuse({ from, last }, 'is for streams: a channel keeps no history');
  const mode = kind === 'pattern' ? patternMode : channelMode;
  return { name: 'tail', mode, source, options: {} };
}

/** Fetches the next page only once the caller has printed the last. */
async function* follow(
  sources: Source[],
  signal: AbortSignal,
  onOpen: () => void,
): AsyncGenerator<Delivery[]> {
  let wake = (): void => {};
  const listener = { changed: () => wake(), lost() {}, cancelled() {} };
  signal.addEventListener('abort', listener.changed);
  try {
    await Promise.all(sources.map((source) => source.open(listener)));
    onOpen();
    while (!signal.aborted) {
      const ready = sources.filter((source) => source.ready);
      if (ready.length === 0) await new Promise<void>((resolve) => (wake = resolve));
      for (const source of ready) yield await source.fetch(PAGE);
    }
  } finally {
    await Promise.all(sources.map((source) => source.close(0)));
  }
}

function notesOf(event: RedisMqEvent): string[] {
  switch (event.type) {
    case 'connection':
      return [event.state === 'up' ? 'Redis is back.' : 'Lost Redis. Still trying.'];
    case 'gap':
      return ['Subscribed again. What was published meanwhile is not shown.'];
    case 'dropped':
      return [`Missed ${plural(event.count, 'message')} (${event.reason}).`];
    case 'fault':
      return [event.error.message];
    default:
      return [];
  }
}
