/** The exit codes, which scripts rely on. */
export const EXIT = {
  done: 0,
  failed: 1,
  usage: 2,
  noRedis: 3,
  unhealthy: 4,
  interrupted: 130,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Ends a command with a message for the person who ran it. */
export class Failure extends Error {
  /** @param details Lines to show under the message, such as the choices. */
  constructor(
    message: string,
    readonly exitCode: ExitCode = EXIT.failed,
    readonly details: readonly string[] = [],
  ) {
    super(message);
  }
}

/** The command line is wrong or leaves a choice open. Nothing has been changed. */
export class UsageError extends Failure {
  constructor(message: string, details?: readonly string[]) {
    super(message, EXIT.usage, details);
  }
}
