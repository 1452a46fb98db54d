import type { ScheduleTarget } from '../../../admin/target.js';
import type { Schedule } from '../../../queues/schedule/schedule.js';
import { formatDuration } from '../../../support/format.js';
import { lastRunText, scheduleState, timingText } from '../../dashboard/schedule-text.js';
import { type Command, command, type CommandGroup, type Context } from '../command.js';
import { Failure } from '../failure.js';
import { prefixHint } from '../locate.js';
import { cursorOption, integer, value, yesOption } from '../options.js';
import { type Column, table } from '../table.js';
import { formatTime } from '../times.js';

const COLUMNS: Column<Schedule>[] = [
  { title: 'JOB', cell: ({ job }) => job },
  { title: 'ID', cell: ({ id, declared }) => (declared ? undefined : id), flexible: true },
  { title: 'WHEN', cell: timingText },
  { title: 'NEXT', cell: ({ nextAt }) => (nextAt ? formatTime(nextAt) : '-') },
  { title: 'LAST', cell: (each) => lastRunText(each, formatTime) },
  { title: 'SKIPPED', cell: ({ skipped }) => skipped },
  {
    title: 'STATE',
    cell(each) {
      const state = scheduleState(each);
      return state === 'overdue' ? `overdue by ${formatDuration(each.overdueBy)}` : state;
    },
  },
];

const list = command({
  name: 'list',
  operands: '[job]',
  summary: 'List schedules, with their next run and last outcome',
  examples: ['redis-mq schedule list', 'redis-mq schedule list sync-tenant --limit 500'],
  options: {
    limit: value('count', 'The most to show. Default: 100', integer(1, 1_000), 'n'),
    cursor: cursorOption,
  },
  async run({ client, terminal, report }, { limit, cursor }, job?: string) {
    const page = await client.admin.schedules({ job, limit, cursor });
    const none = `No schedules. ${prefixHint(client)}`;
    await report(page.schedules, () => table(page.schedules, COLUMNS, terminal.width, none));
    if (page.cursor) terminal.note(`There are more: add --cursor ${page.cursor}`);
  },
});

/** A command on one schedule. A declared one has no id. */
function onSchedule(
  name: string,
  summary: string,
  act: (context: Context, target: ScheduleTarget, yes: boolean) => Promise<[object, string]>,
  options: Command['options'] = {},
): Command {
  return command({
    name,
    summary,
    operands: '<job> [id]',
    examples: [
      `redis-mq schedule ${name} nightly-report`,
      `redis-mq schedule ${name} sync-tenant tenant-7`,
    ],
    options,
    async run(context, { yes }, job: string, id: string = job) {
      const [facts, line] = await act(context, { job, schedule: id }, yes === true);
      await context.report({ job, schedule: id, ...facts }, () => [line]);
    },
  });
}

export const schedule: CommandGroup = {
  name: 'schedule',
  summary: 'List, run, pause, resume or remove schedules',
  commands: [
    list,
    onSchedule('run', 'Run a schedule now', async ({ client }, target) => {
      const { id, added } = await client.admin.trigger(target);
      if (added) return [{ id }, `Added the job ${id}.`];
      throw new Failure(`Nothing was added: its last job, ${id}, is unfinished.`);
    }),
    onSchedule('pause', 'Make no jobs for a schedule until resume', async ({ client }, target) => {
      await client.admin.pause(target);
      return [{ paused: true }, `Paused the schedule ${target.schedule}.`];
    }),
    onSchedule('resume', 'End the pause of a schedule', async ({ client, terminal }, target) => {
      await client.admin.resume(target);
      const job = target.job as string;
      if ((await client.admin.inspect({ job })).paused)
        terminal.note(`Its jobs wait while ${job} is paused. redis-mq resume ends that pause.`);
      return [{ paused: false }, `Resumed the schedule ${target.schedule}.`];
    }),
    onSchedule(
      'remove',
      'Delete a schedule; a process that declares it brings it back',
      async ({ client, terminal }, { job, schedule: id }, yes) => {
        if (!yes) await terminal.confirm(`Remove the schedule ${id}?`);
        if (await client.redis.schedules.remove(job as string, id as string))
          return [{ removed: true }, `Removed the schedule ${id}.`];
        throw new Failure(`There is no schedule "${id}".`);
      },
      { yes: yesOption },
    ),
  ],
};
