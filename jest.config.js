import { availableParallelism } from 'node:os';

/** @type {import('jest').Config} */
export default {
  roots: ['<rootDir>/test', '<rootDir>/libs'],
  testMatch: ['<rootDir>/test/**/*.spec.ts'],
  testTimeout: 60_000,
  // Most tests wait on Redis or on other processes, so even two cores have room for three files.
  maxWorkers: Math.max(availableParallelism() - 1, 3),
  // A worker keeps the modules of the files that it has run, and would grow to gigabytes.
  workerIdleMemoryLimit: '600MB',
  testEnvironment: '<rootDir>/test/support/jest/environment.js',
  testSequencer: '<rootDir>/test/support/jest/sequencer.js',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': '<rootDir>/test/support/jest/transform.js' },
  moduleNameMapper: {
    '^nestjs-redis-mq$': '<rootDir>/libs/redis-mq/src/index.ts',
    '^nestjs-redis-mq/(.+)$': '<rootDir>/libs/redis-mq/src/addons/$1/index.ts',
    '^(\\.{1,2}/.+)\\.js$': ['$1.js', '$1.ts'],
  },
};
