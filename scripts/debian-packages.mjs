// Unpacks Debian or Ubuntu packages into a folder, without root and without touching the system.
import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

// The named packages are fetched whatever version of them the system already has.
const DOWNLOAD_FLAGS = [
  '--download-only',
  '--reinstall',
  '--allow-downgrades',
  '--no-install-recommends',
  '--yes',
];

const cache = fileURLToPath(new URL('../.cache', import.meta.url));
const run = (command, args) => execFileSync(command, args, { encoding: 'utf8', stdio: 'pipe' });

/**
 * Unpacks `packages`, and whichever of their dependencies the system lacks, into `.cache/<name>`,
 * once. `suite` names another Debian release to take them from. With `standalone`, they use no
 * library of the system, as those of a newer release cannot. Returns the folder of programs.
 */
export function unpackPackages({ name, packages, suite, standalone = false }) {
  const target = join(cache, name);
  const programs = join(target, 'bin');
  if (existsSync(programs)) return programs;

  mkdirSync(cache, { recursive: true });
  const scratch = mkdtempSync(`${target}-`);
  try {
    const root = join(scratch, 'root');
    const archives = download(scratch, { packages, suite, standalone });
    for (const archive of archives) run('dpkg', ['-x', archive, root]);
    writeLaunchers(root, standalone);
    renameSync(root, target);
  } catch (error) {
    // Parallel test files race to unpack the same packages, and any winner will do.
    if (!existsSync(programs)) throw error;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  return programs;
}

function download(scratch, { packages, suite, standalone }) {
  const lists = join(scratch, 'lists');
  const archives = join(scratch, 'archives');
  for (const folder of [lists, archives]) mkdirSync(join(folder, 'partial'), { recursive: true });

  const settings = [`Dir::State::Lists=${lists}`, `Dir::Cache=${scratch}`, 'Debug::NoLocking=1'];
  const apt = (...args) => run('apt-get', [...settings.flatMap((line) => ['-o', line]), ...args]);

  if (suite) {
    const query = ['indextargets', '--no-release-info', '--format', '$(REPO_URI)'];
    const [mirror] = apt(...query).split('\n');
    const sources = join(scratch, 'sources.list');
    writeFileSync(sources, `deb ${mirror} ${suite} main\n`);
    settings.push(`Dir::Etc::SourceList=${sources}`, `APT::Default-Release=${suite}`);
  }
  if (standalone) {
    // With no record of what is installed, apt fetches every dependency, libc included.
    const status = join(scratch, 'status');
    writeFileSync(status, '');
    settings.push(`Dir::State::status=${status}`);
  }
  apt('update');
  const wanted = packages.map((name) => (suite ? `${name}/${suite}` : name));
  apt('install', ...DOWNLOAD_FLAGS, ...wanted);
  return readdirSync(archives)
    .filter((file) => file.endsWith('.deb'))
    .map((file) => join(archives, file));
}

/** Gives each program a launcher in `bin/` that finds the libraries unpacked beside it. */
function writeLaunchers(root, standalone) {
  // A libc works only with its own loader.
  const start = standalone
    ? `exec "$root/${findLoader(root)}" --library-path "$libraries"`
    : 'LD_LIBRARY_PATH="$libraries" exec';
  mkdirSync(join(root, 'bin'), { recursive: true });
  for (const program of readdirSync(join(root, 'usr/bin'))) {
    const launcher = `#!/bin/sh
root="\${0%/*}/.."
for folder in "$root"/usr/lib/*-linux-*; do libraries="$folder\${libraries:+:$libraries}"; done
${start} "$root/usr/bin/${program}" "$@"
`;
    writeFileSync(join(root, 'bin', program), launcher, { mode: 0o755 });
  }
}

/** The path of the dynamic loader within `root`. Its name differs with the processor. */
function findLoader(root) {
  for (const folder of readdirSync(join(root, 'usr/lib'))) {
    if (!/-linux-gnu\w*$/.test(folder)) continue;
    const files = readdirSync(join(root, 'usr/lib', folder));
    const loader = files.find((file) => file.startsWith('ld-linux'));
    if (loader) return join('usr/lib', folder, loader);
  }
  throw new Error('The unpacked packages hold no dynamic loader.');
}
