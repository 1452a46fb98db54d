import { idInToken } from '../../engine/ledger/dead-names.js';
import { whyWithheld } from '../../message/withheld.js';
import type { StoredJob } from './job.js';

/** What lua/snapshot.lua gives. */
export type Snapshot = [
  token: Buffer,
  facts: Buffer,
  progress: Buffer | null,
  result: Buffer | null,
  payload: Buffer | null,
];

/** @param known The payload, for a snapshot that has none. */
export function readSnapshot(
  [rawToken, facts, progress, result, payload]: Snapshot,
  known: StoredJob['content'] = Buffer.alloc(0),
): StoredJob {
  const token = rawToken.toString();
  return {
    ...(JSON.parse(facts.toString()) as StoredJob),
    token,
    id: idInToken(token),
    content: payload ?? known,
    progress: progress?.toString(),
    result: result?.toString(),
    whyNoResult: result ? whyWithheld(result) : undefined,
    addedAt: Math.floor(Number.parseInt(token) / 1_000),
  };
}
