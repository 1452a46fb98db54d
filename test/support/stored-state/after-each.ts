import { afterEach, expect } from '@jest/globals';
import type { Redis } from 'ioredis';
import { findStateFaults } from './index.js';

/** Fails each test that leaves a fault in what the servers store. After `useApps`, it sees the apps closed. */
export function checkStateAfterEach(clients: () => Redis[]): void {
  afterEach(async () => expect(await findStateFaults(...clients())).toEqual([]));
}
