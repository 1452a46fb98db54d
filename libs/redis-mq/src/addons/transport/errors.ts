/** No reply came within the client's `timeout`. A request that had not started never will. */
export class RequestTimeoutError extends Error {
  override name: string = 'RequestTimeoutError';
}

/** The rest of a reply will never come. The handler may have run, and is not run again. */
export class RequestInterruptedError extends Error {
  override name: string = 'RequestInterruptedError';
}
