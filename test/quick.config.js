// What `npm test` runs. Each suite that is left out has a script of its own, which `.ci/run` runs.
import config from '../jest.config.js';

export default {
  ...config,
  rootDir: '..',
  testPathIgnorePatterns: ['<rootDir>/test/(browser|faults|package)/', '\\.slow\\.spec\\.ts$'],
  // These start few processes, and wait for about half of their time.
  maxWorkers: Math.max(config.maxWorkers, 5),
};
