const bySignal = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls back when a signal aborts. Returns the function that stops it. Thousands of calls may share a
 * signal, which would warn of a leak and walk all its listeners for each.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  if (!bySignal.has(signal)) {
    bySignal.set(signal, new Set());
    signal.addEventListener('abort', () => bySignal.get(signal)!.forEach((each) => each()));
  }
  const listeners = bySignal.get(signal)!.add(listener);
  return () => listeners.delete(listener);
}
