import { availableParallelism } from 'node:os';

/** @type {import('jest').Config} */
export default {
  roots: ['<rootDir>/test', '<rootDir>/libs'],
  testMatch: ['<rootDir>/test/**/*.spec.ts'],
  testTimeout: 60_000,
  // Most tests wait on Redis or on other processes, so even two cores have room for three files.
  maxWorkers: Math.max(availableParallelism() - 1, 3),
  extensionsToTreatAsEsm: ['.ts'],
  // `isolatedModules` in tsconfig.json makes this transpile only; `npm run typecheck` checks types.
  transform: { '\\.ts$': ['ts-jest', { useESM: true, tsconfig: '<rootDir>/tsconfig.jest.json' }] },
  moduleNameMapper: {
    '^nestjs-redis-mq$': '<rootDir>/libs/redis-mq/src/index.ts',
    '^nestjs-redis-mq/(.+)$': '<rootDir>/libs/redis-mq/src/addons/$1/index.ts',
    '^(\\.{1,2}/.+)\\.js$': ['$1.js', '$1.ts'],
  },
};
