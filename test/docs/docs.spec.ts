import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, describe, expect, it } from '@jest/globals';
import { codeProblems, linkProblems, pagesIn } from '../support/markdown.js';

const repository = fileURLToPath(new URL('../..', import.meta.url));

for (const page of pagesIn(repository)) {
  describe(page, () => {
    it('shows only code from tested source', () => {
      expect(codeProblems(repository, page)).toEqual([]);
    });

    it('has no broken link', () => {
      expect(linkProblems(repository, page)).toEqual([]);
    });
  });
}

describe('the checks themselves', () => {
  const root = mkdtempSync(join(tmpdir(), 'redis-mq-docs-'));
  mkdirSync(join(root, 'test'));
  writeFileSync(join(root, 'test/a.ts'), 'one();\n  two();\n\n  three();\nfour();\n');
  writeFileSync(join(root, 'other.md'), "# The `@Ctx()` object\n## Don't\n## Don't\n");
  afterAll(() => rmSync(root, { recursive: true }));

  const problemsIn = (markdown: string) => {
    writeFileSync(join(root, 'README.md'), markdown);
    return pagesIn(root).flatMap((page) => [
      ...codeProblems(root, page),
      ...linkProblems(root, page),
    ]);
  };
  const block = (code: string, source = 'test/a.ts') =>
    `<!-- source: ${source} -->\n\n\`\`\`ts\n${code}\n\`\`\`\n`;

  it.each([
    block('two();\nthree();'),
    block('one();\n// ...\nfour();'),
    block('one();').replace('\n\n', '\n'),
    '```sh\nnpm test\n```',
    '# Top\n[a](#top) [b](other.md#the-ctx-object) [c](other.md#dont-1) [d](https://example.com)',
  ])('accept %j', (markdown) => {
    expect(problemsIn(markdown)).toEqual([]);
  });

  it.each([
    ['```lua\nreturn 1\n```', 'needs <!-- source'],
    ['1. Step\n\n   ```ts\n   one();\n   ```', 'needs <!-- source'],
    [block('one();\nthree();'), 'at "three();"'],
    [block('four();\n// ...\none();'), 'at "one();"'],
    [block('one();', 'test/b.ts'), 'missing file'],
    [block('one();', 'test/../README.md'), 'must come from'],
    ['| a |\n|---|\n| [a](gone.md) |', 'no file'],
    ['<img src="gone.png">', 'no file'],
    ['[a](other.md#gone)', 'no heading'],
  ])('refuse %j', (markdown, problem) => {
    expect(problemsIn(markdown)).toEqual([expect.stringContaining(problem)]);
  });
});
