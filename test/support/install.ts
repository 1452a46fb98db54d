import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

export const repository = fileURLToPath(new URL('../..', import.meta.url));
export const template = join(repository, 'test/package/app');

/** Runs a program and gives its output. A failure carries all that it printed. */
export async function run(cwd: string, command: string[], options = {}) {
  const [program, ...args] = command;
  try {
    return (await promisify(execFile)(program!, args, { cwd, ...options })).stdout.trim();
  } catch (error) {
    const { stdout, stderr, killed } = error as Record<string, string>;
    throw new Error(
      `${command.join(' ')} ${killed ? 'did not end' : 'failed'}\n${stdout}${stderr}`,
    );
  }
}

/** Commits the work tree, as it stands, to a new repository, and gives its git URL. */
export async function snapshot(folder: string) {
  const files = await run(repository, [
    'git',
    'ls-files',
    '-z',
    '--cached',
    '--others',
    '--exclude-standard',
  ]);
  for (const file of files.split('\0').filter(Boolean)) {
    if (existsSync(join(repository, file))) cpSync(join(repository, file), join(folder, file));
  }
  const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@localhost'];
  await run(folder, [...git, 'init']);
  await run(folder, [...git, 'add', '.']);
  await run(folder, [...git, 'commit', '--no-verify', '--no-gpg-sign', '-m', 'Snapshot']);
  return `git+${pathToFileURL(folder).href}`;
}

/** Packs a snapshot, so that the repository's own dist/ is left alone, and gives the tarball. */
export async function pack(folder: string) {
  symlinkSync(join(repository, 'node_modules'), join(folder, 'node_modules'));
  const output = await run(folder, ['npm', 'pack', '--silent']);
  return join(folder, output.split('\n').at(-1)!);
}

export interface AppSetup {
  type: 'module' | 'commonjs';
  dependencies: Record<string, string>;
  compilerOptions: object;
}

/** Makes a user's app from app/ and installs the library in it from `source`. */
export async function installApp(folder: string, source: string, setup: AppSetup) {
  mkdirSync(folder);
  cpSync(template, folder, { recursive: true });
  const write = (file: string, json: object) =>
    writeFileSync(join(folder, file), JSON.stringify(json));

  write('package.json', {
    type: setup.type,
    dependencies: { 'nestjs-redis-mq': source, '@types/node': '20', ...setup.dependencies },
  });
  write('tsconfig.json', {
    compilerOptions: {
      target: 'ES2023',
      types: ['node'],
      strict: true,
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
      rootDir: '.',
      outDir: 'out',
      ...setup.compilerOptions,
    },
  });
  await run(folder, ['npm', 'install', '--prefer-offline', '--no-audit', '--no-fund']);
}
