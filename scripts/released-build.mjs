// Builds a released commit of this library, for tests of what it stored and of running beside it.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const cache = join(root, '.cache/released');

export function releasedBuild(commit) {
  const target = join(cache, commit);
  if (existsSync(target)) return target;

  mkdirSync(cache, { recursive: true });
  const scratch = mkdtempSync(`${target}-`);
  try {
    unpack(commit, scratch);
    build(scratch);
    renameSync(scratch, target);
  } catch (error) {
    // Parallel test files race to build the same commit, and any winner will do.
    if (!existsSync(target)) throw error;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  return target;
}

function unpack(commit, folder) {
  const archive = join(folder, 'source.tar');
  try {
    run(root, 'git', 'archive', '--output', archive, commit);
  } catch (cause) {
    throw new Error(`Git cannot read ${commit}. In a shallow clone, run: git fetch --unshallow`, {
      cause,
    });
  }
  run(folder, 'tar', '-xf', archive);
  rmSync(archive);
}

function build(folder) {
  // Only the build needs the link. Imports find the same packages by looking upwards.
  const link = join(folder, 'node_modules');
  symlinkSync(join(root, 'node_modules'), link);
  run(folder, 'npm', 'run', 'build');
  rmSync(link);
}

function run(cwd, command, ...args) {
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: 'pipe' });
}
