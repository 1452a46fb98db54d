// On a virtual machine, the host can take a core away for seconds. Linux counts that time.
import { existsSync, readFileSync } from 'node:fs';

const TOLERATED = 0.02;
const TRIES = 4;

function ticks() {
  if (!existsSync('/proc/stat')) return { stolen: 0, all: performance.now() };
  const times = readFileSync('/proc/stat', 'utf8').split(/\s+/).slice(1, 9).map(Number);
  return { stolen: times[7], all: times.reduce((sum, time) => sum + time) };
}

/** Repeats a run that the host disturbed, and gives the result of the least disturbed. */
export async function undisturbed(run) {
  let best = { share: Infinity };
  for (let tries = 0; tries < TRIES && best.share > TOLERATED; tries++) {
    const before = ticks();
    const result = await run();
    const after = ticks();
    const share = (after.stolen - before.stolen) / (after.all - before.all);
    if (share > TOLERATED)
      console.error(`The host took ${Math.round(share * 100)}% of the CPU time.`);
    if (share < best.share) best = { share, result };
  }
  return best.result;
}
