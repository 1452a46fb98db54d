import { plural } from '../../../support/format.js';
import { command } from '../command.js';
import { checkQueues } from '../doctor/queue-checks.js';
import { checkServers } from '../doctor/server-checks.js';
import { EXIT } from '../failure.js';
import { queueOptions } from '../locate.js';
import { flag, value } from '../options.js';
import { duration } from '../times.js';
import { reportReader } from './stats.js';

export const doctor = command({
  usage: 'doctor [queue]',
  summary: 'Check Redis and the queues for what loses or holds up messages',
  description:
    'It checks the version, eviction, memory and persistence of each primary, and looks for stuck ' +
    'queues, overdue schedules, dead letters and streams that only grow. It exits with 4 if it finds a problem.',
  examples: ['redis-mq doctor', 'redis-mq doctor orders --stuck-after 30s --strict'],
  options: {
    stuckAfter: value('duration', 'The longest that a message should wait. Default: 5m', duration),
    strict: flag('Exit with 4 for a warning too'),
    ...queueOptions,
  },
  async run({ client, report }, { stuckAfter = 300_000, strict, ...options }, name?: string) {
    const findings = await checkServers(client);
    // Inspecting a queue runs scripts, which an old server refuses.
    const runsScripts = findings.every(
      ({ check, level }) => level !== 'problem' || (check !== 'version' && check !== 'scripts'),
    );
    if (runsScripts) {
      const read = await reportReader(client, name, options);
      findings.push(...(await checkQueues(client, await read(), stuckAfter)));
    }
    const count = (level: string): number => findings.filter((each) => each.level === level).length;
    await report(findings, () => [
      ...findings.flatMap(({ level, check, subject, message, advice }) => [
        `${level.padEnd(9)}${check.padEnd(13)}${subject}: ${message}`,
        ...(advice ? [' '.repeat(22) + advice] : []),
      ]),
      '',
      `${plural(count('problem'), 'problem')}, ${plural(count('warning'), 'warning')}.`,
    ]);
    return count('problem') > 0 || (strict && count('warning') > 0) ? EXIT.unhealthy : EXIT.done;
  },
});
