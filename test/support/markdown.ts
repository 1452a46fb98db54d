import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import GithubSlugger from 'github-slugger';
import { marked, type Token } from 'marked';

const CHECKED_LANGUAGES = /^(ts|typescript|[cm]?js|javascript|lua)\b/i;
const SOURCE_COMMENT = /^<!-- source: (\S+) -->\s*$/;
const SKIP_LINES = /^(\/\/|--) \.\.\.$/;

/** README.md, docs/*.md and each sample's README.md, relative to `root`. */
export function pagesIn(root: string) {
  const list = (folder: string) =>
    existsSync(join(root, folder)) ? readdirSync(join(root, folder)) : [];
  return [
    'README.md',
    ...list('docs').map((file) => `docs/${file}`),
    ...list('apps').map((app) => `apps/${app}/README.md`),
  ].filter((page) => page.endsWith('.md') && existsSync(join(root, page)));
}

/** One line for each code block that is not an excerpt of the file named above it. */
export function codeProblems(root: string, page: string) {
  const tokens = tokensOf(join(root, page)).filter((token) => token.type !== 'space');
  return tokens.flatMap((token, index) => {
    if (token.type !== 'code' || !CHECKED_LANGUAGES.test(token.lang ?? '')) return [];

    const block = `The block that begins "${linesOf(token.text)[0]}"`;
    const source = SOURCE_COMMENT.exec(tokens[index - 1]?.raw.trim() ?? '')?.[1];
    if (!source) return `${block} needs <!-- source: path/to/file --> above it`;
    if (!/^(test|apps|libs)\//.test(posix.normalize(source))) {
      return `${block} must come from test/, apps/ or libs/, not ${source}`;
    }
    if (!existsSync(join(root, source))) return `${block} names a missing file: ${source}`;

    const line = firstStrayLine(token.text, readFileSync(join(root, source), 'utf8'));
    return line === undefined ? [] : `${block} differs from ${source} at "${line}"`;
  });
}

/** One line for each relative link or image whose file or heading does not exist. */
export function linkProblems(root: string, page: string) {
  return tokensOf(join(root, page))
    .flatMap(targetsOf)
    .filter((target) => !/^([a-z][a-z\d+.-]*:|\/\/)/i.test(target))
    .flatMap((target) => {
      const [path, anchor] = target.split('#').map(decodeURIComponent);
      const file = join(
        root,
        path?.startsWith('/') ? '' : dirname(page),
        path || posix.basename(page),
      );
      if (!existsSync(file)) return `${target} leads to no file`;
      const document = statSync(file).isDirectory() ? join(file, 'README.md') : file;
      if (!anchor || !document.endsWith('.md')) return [];
      return anchorsOf(document).includes(anchor) ? [] : `${target} leads to no heading`;
    });
}

/** Every token, nested ones too, in reading order. */
function tokensOf(file: string) {
  const tokens: Token[] = [];
  void marked.walkTokens(
    marked.lexer(readFileSync(file, 'utf8')),
    (token) => void tokens.push(token),
  );
  return tokens;
}

function targetsOf(token: Token): string[] {
  if (token.type === 'link' || token.type === 'image') return [token.href];
  if (token.type !== 'html') return [];
  return [...token.raw.matchAll(/\b(?:href|src)="([^"]+)"/g)].map((match) => match[1]!);
}

function anchorsOf(file: string) {
  const slugger = new GithubSlugger();
  const textOf = (token: Token): string =>
    'tokens' in token
      ? (token.tokens ?? []).map(textOf).join('')
      : 'text' in token
        ? token.text
        : '';
  return tokensOf(file)
    .filter((token) => token.type === 'heading')
    .map((heading) => slugger.slug(textOf(heading)));
}

function linesOf(text: string) {
  return text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
}

/** The excerpt's runs of lines, between skip marks, must appear whole and in order. */
function firstStrayLine(excerpt: string, source: string) {
  const runs: string[][] = [[]];
  for (const line of linesOf(excerpt)) {
    if (SKIP_LINES.test(line)) runs.push([]);
    else runs.at(-1)!.push(line);
  }

  let rest = linesOf(source);
  for (const run of runs.filter((lines) => lines.length > 0)) {
    const matched = rest.map((_, start) => {
      const mismatch = run.findIndex((line, offset) => line !== rest[start + offset]);
      return mismatch === -1 ? run.length : mismatch;
    });
    const start = matched.indexOf(run.length);
    if (start === -1) return run[Math.max(0, ...matched)];
    rest = rest.slice(start + run.length);
  }
  return undefined;
}
