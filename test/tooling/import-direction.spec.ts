import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { describe, expect, it } from '@jest/globals';

/** Lints files that hold one import each, with the project's configuration. */
function brokenRules(imports: Record<string, string>) {
  const root = mkdtempSync(join(tmpdir(), 'redis-mq-lint-'));
  try {
    copyFileSync('.oxlintrc.json', join(root, '.oxlintrc.json'));
    for (const [file, target] of Object.entries(imports)) {
      const path = join(root, file.startsWith('apps/') ? '' : 'libs/redis-mq/src', file);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, `import { a } from '${target}';\nexport const b = a;\n`);
    }
    const oxlint = resolve('node_modules/.bin/oxlint');
    const { stdout } = spawnSync(oxlint, ['--format=json'], { cwd: root, encoding: 'utf8' });
    return JSON.parse(stdout).diagnostics.map(({ code }: { code: string }) => code);
  } finally {
    rmSync(root, { recursive: true });
  }
}

describe('the linter', () => {
  it.each([
    ['support/a.ts', '../message/b.js'],
    ['message/a.ts', '../redis/b.js'],
    ['redis/a.ts', '../engine/consumer/b.js'],
    ['engine/consumer/a.ts', '../../redis/b.js'],
    ['engine/ledger/a.ts', '../../queues/list/b.js'],
    ['queues/stream/a.ts', '../list/b.js'],
    ['queues/stream/a.ts', '../../index.js'],
    ['queues/stream/a.ts', 'nestjs-redis-mq'],
    ['broker/a.ts', '../admin/b.js'],
    ['admin/a.ts', '@nestjs/common'],
    ['nest/a.ts', '../addons/testing/b.js'],
    ['index.ts', './addons/dashboard/b.js'],
    ['apps/shop/src/a.ts', '../../../libs/redis-mq/src/index.js'],
  ])('stops %s importing %s', (file, target) => {
    expect(brokenRules({ [file]: target })).toEqual(['eslint(no-restricted-imports)']);
  });

  it('stops a cycle', () => {
    const rules = brokenRules({ 'stream/a.ts': './b.js', 'stream/b.ts': './a.js' });
    expect(rules).toEqual([
      expect.stringContaining('no-cycle'),
      expect.stringContaining('no-cycle'),
    ]);
  });

  it('allows imports that point up the table of folders', () => {
    const rules = brokenRules({
      'redis/a.ts': '../message/b.js',
      'queues/stream/a.ts': '../../engine/ledger/b.js',
      'broker/a.ts': '../queues/list/b.js',
      'nest/a.ts': '@nestjs/common',
      'addons/testing/a.ts': '../../nest/b.js',
      'apps/shop/src/a.ts': 'nestjs-redis-mq',
    });
    expect(rules).toEqual([]);
  });
});
