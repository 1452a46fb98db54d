// Builds the samples and runs them as real processes, for `npm start` and for tests.
import { execFile, spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const TSC = join(ROOT, 'node_modules/typescript/bin/tsc');
const READY = /Ready(?: at (http\S+))?.*\n/;
const STOP_TIMEOUT = 5_000;

// Node resolves a package's own name through its `exports`, which points the samples' imports at
// the library that was compiled with them.
const MANIFEST = {
  name: 'nestjs-redis-mq',
  type: 'module',
  exports: { '.': './libs/redis-mq/src/index.js', './*': './libs/redis-mq/src/addons/*/index.js' },
};

// Preloaded into each sample. However its owner dies, `kill -9` included, this pipe closes.
const DIE_WITH_OWNER = `data:text/javascript,process.stdin.on('end', () => process.exit(1)).resume().unref()`;

export async function buildSamples({ signal } = {}) {
  // Inside the repository, to find node_modules, and private, so that builds cannot race.
  mkdirSync(join(ROOT, '.build'), { recursive: true });
  const dir = mkdtempSync(join(ROOT, '.build', 'samples-'));
  const apps = [];

  const build = {
    dir,
    async start(name, env, entry = 'main') {
      signal?.throwIfAborted();
      const app = launch(join(dir, 'apps', name, `src/${entry}.js`), env);
      apps.push(app);
      app.url = await ready(name, app);
      return app;
    },
    async stopAll() {
      await Promise.all(apps.splice(0).map((app) => app.stop()));
    },
    async remove() {
      await build.stopAll();
      rmSync(dir, { recursive: true, force: true });
    },
  };

  try {
    // Types are left to `npm run typecheck`, which makes this several times quicker.
    const args = ['--noCheck', '--noResolve', '--rootDir', ROOT, '--outDir', dir];
    await promisify(execFile)(process.execPath, [TSC, ...args], { cwd: ROOT, signal });
  } catch (error) {
    await build.remove();
    throw new Error(`The samples did not compile:\n${error.stdout}`, { cause: error });
  }
  writeFileSync(join(dir, 'package.json'), JSON.stringify(MANIFEST));
  return build;
}

function launch(main, env) {
  // Detached, so that Ctrl-C reaches only the owner, which stops things in the right order.
  const child = spawn(process.execPath, ['--import', DIE_WITH_OWNER, main], {
    detached: true,
    env: { ...process.env, NO_COLOR: '1', HOST: '127.0.0.1', PORT: '0', ...env },
  });

  const app = {
    child,
    pid: child.pid,
    output: '',
    exited: new Promise((resolve) => child.once('close', (code, by) => resolve(by ?? code))),
    kill(signal = 'SIGKILL') {
      child.kill(signal);
      return app.exited;
    },
    stop() {
      const timer = setTimeout(() => child.kill('SIGKILL'), STOP_TIMEOUT);
      return app.kill('SIGTERM').finally(() => clearTimeout(timer));
    },
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => (app.output += text));
  }
  return app;
}

function ready(name, app) {
  return new Promise((resolve, reject) => {
    app.child.once('error', reject);
    app.child.once('close', () => reject(new Error(`${name} did not start:\n${app.output}`)));
    app.child.stdout.on('data', function check() {
      const line = READY.exec(app.output);
      if (!line) return;
      app.child.stdout.off('data', check);
      resolve(line[1]);
    });
  });
}
