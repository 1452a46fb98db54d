import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

/** Starts the browser that `CHROMIUM_BIN` names, or else the `chromium` on PATH. */
export function launchChromium() {
  const executablePath =
    process.env.CHROMIUM_BIN ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  return chromium.launch({ executablePath, args: ['--font-render-hinting=none'] });
}
