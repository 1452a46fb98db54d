/** An exit code, or the signal that ended the process. */
export type Exit = number | NodeJS.Signals;

export interface RunningSample {
  pid: number;
  /** Where it serves HTTP, if it does. */
  url?: string;
  /** All that it has written so far, to stdout and stderr. */
  output: string;
  exited: Promise<Exit>;
  /** Sends SIGKILL, or the given signal, and waits for the exit. */
  kill(signal?: NodeJS.Signals): Promise<Exit>;
  /** Sends SIGTERM, and SIGKILL if that is not enough. */
  stop(): Promise<Exit>;
}

export interface SampleBuild {
  /** A private folder, which `remove` deletes. */
  dir: string;
  /**
   * Runs `apps/<name>` on a free loopback port. Resolves once it logs a line with `Ready` or
   * `Ready at <url>`, and rejects with its output if it exits first.
   * @param entry A file in its `src`, without the extension. Default: `main`.
   */
  start(name: string, env: Record<string, string>, entry?: string): Promise<RunningSample>;
  stopAll(): Promise<void>;
  /** Stops every sample and deletes the build. */
  remove(): Promise<void>;
}

/** Compiles the library and every sample into a folder of their own. */
export function buildSamples(options?: { signal?: AbortSignal }): Promise<SampleBuild>;
