/** Runs asynchronous work one piece at a time, in the order given. Work that need not wait starts at once. */
export class Mutex {
  private last: Promise<void> | undefined;

  /** `work` must reject, and not throw. It must not call `run` before it has returned. */
  run<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.last ? this.last.then(work) : work();
    const release = (): void => {
      if (this.last === last) this.last = undefined;
    };
    const last = (this.last = result.then(release, release));
    return result;
  }
}
