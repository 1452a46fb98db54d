/**
 * Gives the folder of a released commit in `.cache/released/`, with its build in `dist/`. The first
 * call builds it, and blocks for some seconds.
 */
export function releasedBuild(commit: string): string;
