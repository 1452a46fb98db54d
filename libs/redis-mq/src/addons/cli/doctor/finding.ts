/** What one check says about one server or queue. */
export interface Finding {
  /** A `problem` loses or holds up messages. `unknown` is a check that the server forbids. */
  level: 'ok' | 'warning' | 'problem' | 'unknown';
  check: string;
  subject: string;
  message: string;
  advice?: string;
}

export type CheckResult = Pick<Finding, 'level' | 'message' | 'advice'>;

export function result(level: Finding['level'], message: string, advice?: string): CheckResult {
  return { level, message, advice };
}
