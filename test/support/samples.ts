import { afterAll, afterEach, beforeAll } from '@jest/globals';
import { buildSamples, type SampleBuild } from '../../scripts/samples.mjs';
import { useRedis } from './redis.js';

/**
 * Gives the enclosing file a Redis and a build of the samples, both its own. A sample that a test
 * starts is a real process, uses that Redis, and is stopped when the test ends.
 */
export function useSamples() {
  const redis = useRedis();
  let build: SampleBuild;

  beforeAll(async () => {
    build = await buildSamples();
  });
  afterEach(() => build?.stopAll());
  afterAll(() => build?.remove());

  return {
    redis,
    /** A folder for scratch files, deleted with the build. */
    get dir() {
      return build.dir;
    },
    start: (name: string, env: Record<string, string> = {}, entry?: string) =>
      build.start(name, { REDIS_URL: redis.url, ...env }, entry),
  };
}

/** A GET, or with a body a POST of JSON. */
export async function request(url: string, body?: unknown) {
  const response = await fetch(url, {
    method: body === undefined ? 'GET' : 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });
  return { status: response.status, body: (await response.json()) as any };
}
