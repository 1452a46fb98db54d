import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { launchChromium } from './chromium.js';
import { until } from './until.js';

/**
 * Gives a function that opens a page. A test fails if its page throws, breaks its own content
 * security policy, or asks another origin for anything.
 */
export function usePages() {
  let browser: Browser;
  const faults: string[] = [];
  beforeAll(async () => void (browser = await launchChromium()));
  afterAll(() => browser.close());
  afterEach(async () => {
    await Promise.all(browser.contexts().map((context) => context.close()));
    expect(faults.splice(0)).toEqual([]);
  });

  return async (url: string, options?: BrowserContextOptions) => {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(20_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on(
      'console',
      (line) => /Content.Security|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    page.on('request', (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) faults.push(request.url());
    });
    await page.goto(url);
    return page;
  };
}

export const button = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole('button', { name, exact: true });

export const hasFocus = (locator: Locator) =>
  locator.evaluate((element) => element === document.activeElement);

export const untilCount = (locator: Locator, count: number) =>
  until(async () => (await locator.count()) === count);

/** Presses Tab until `locator` has the focus, as someone with no mouse would. */
export async function tabTo(page: Page, locator: Locator) {
  await locator.waitFor();
  for (let presses = 0; !(await hasFocus(locator)); presses++) {
    expect(presses).toBeLessThan(60);
    await page.keyboard.press('Tab');
  }
}

export async function confirm(page: Page, verb: string) {
  await button(page.getByRole('dialog'), verb).click();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}

export const SCREENS = [
  { name: 'desktop', viewport: { width: 1280, height: 800 } },
  { name: 'phone', viewport: { width: 360, height: 740 } },
];

/** Whether all of it can be seen without scrolling, clear of the top bar. */
export const isOnScreen = (locator: Locator) =>
  locator.evaluate((element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return top >= document.querySelector('.top-bar')!.clientHeight && bottom <= innerHeight;
  });

/** The controls that reach into the right margin or beyond. */
export const cutOff = (page: Page) =>
  page
    .locator('a, button, input, pre, progress')
    .evaluateAll((all) =>
      all
        .filter((each) => each.getBoundingClientRect().right > innerWidth - 16)
        .map((each) => each.outerHTML),
    );
