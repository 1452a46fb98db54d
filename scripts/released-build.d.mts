/**
 * Gives the folder of a released commit in `.cache/released/`, with its build in `dist/`. The first
 * call builds it, and blocks for some seconds. Default: the commit of 0.1.0.
 */
export function releasedBuild(commit?: string): string;
