import { spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';

it('the types refuse what start-up would refuse', () => {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  const project = fileURLToPath(new URL('types', import.meta.url));
  const result = spawnSync(process.execPath, [tsc, '--project', project], { encoding: 'utf8' });
  expect(result).toMatchObject({ stdout: '', status: 0 });
}, 180_000);
