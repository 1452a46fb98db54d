// With no times from an earlier run, Jest starts the largest files first. These files are among the
// smallest and take longest, so a run would end with a wait for them.
import TestSequencer from '@jest/test-sequencer';

const isLong = ({ path }) =>
  /test\/(contract\/|faults\/cluster-|apps\/flash-sale-story)/.test(path);

export default class Sequencer extends TestSequencer {
  sort(tests) {
    return super.sort(tests).toSorted((a, b) => isLong(b) - isLong(a));
  }
}
