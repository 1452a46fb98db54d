import type { ScheduleTarget } from '../../admin/target.js';
import type { Call } from './call.js';
import { HttpError } from './http.js';
import type { Action } from './protocol.js';

/** What each `POST ?action=` does. */
export const ACTIONS: Record<Action, (call: Call) => Promise<number | boolean | void>> = {
  pause: ({ admin, target }) => admin.pause(target),
  resume: ({ admin, target }) => admin.resume(target),
  redrive: (call) => clearDead('redrive', call),
  purge: (call) => clearDead('purge', call),
  cancel: (call) =>
    call.admin.cancel({ job: call.job }, call.param('id') ?? '', { serial: call.param('serial') }),
  'run-schedule': async (call) => (await call.admin.trigger(scheduleOf(call))).added,
  'pause-schedule': (call) => call.admin.pause(scheduleOf(call)),
  'resume-schedule': (call) => call.admin.resume(scheduleOf(call)),
};

/** `all=true` is required, so that a request which has lost its ids cannot empty a queue. */
function clearDead(action: 'redrive' | 'purge', call: Call): Promise<number> {
  const { admin, target, query } = call;
  const ids = query.has('id') ? query.getAll('id') : undefined;
  const ways = [ids, query.has('cause'), query.get('all') === 'true'];
  if (ways.filter(Boolean).length !== 1)
    throw new HttpError(400, 'Give one of "id", "cause" and "all=true".');
  return admin[action](target, ids, { upTo: call.param('upTo'), cause: call.param('cause') });
}

function scheduleOf(call: Call): ScheduleTarget {
  return { job: call.job, schedule: call.param('schedule') ?? '' };
}
