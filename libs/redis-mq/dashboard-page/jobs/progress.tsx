import type { JobView } from '../../src/addons/dashboard/protocol.js';
import { visible } from '../data/format.js';

/** A bar where a job's progress says how far it has come, and otherwise the progress as it is. */
export function Progress({ job: { progress, fraction } }: { job: JobView }) {
  if (progress === undefined) return null;
  if (fraction === undefined) return <code>Progress: {visible(progress.slice(0, 200))}</code>;
  return (
    <span class="note">
      <progress aria-label="Progress" value={fraction} /> {Math.round(fraction * 100)}%
    </span>
  );
}
