// Import this before the library, which takes `Date.now` as it loads.

/** The machine's time, which Redis has too. */
export const trueTime: () => number = Date.now;

let error = 0;
Date.now = () => trueTime() + error;

/** Puts this process's wall clock so many milliseconds ahead of the true time. */
export function setClockError(ahead: number): void {
  error = ahead;
}
