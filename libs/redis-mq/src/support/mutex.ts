/** Runs asynchronous work one piece at a time, in the order given. */
export class Mutex {
  private last: Promise<unknown> = Promise.resolve();

  run<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(work);
    // Keeping the result itself would keep its value alive until the next run.
    this.last = result.then(ignore, ignore);
    return result;
  }
}

function ignore(): void {}
