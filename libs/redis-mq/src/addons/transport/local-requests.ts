import { concat, defer, type Observable, Subject } from 'rxjs';

/** The requests that wait for a reply, of every client in this process. */
class LocalRequests {
  private readonly waiting = new Map<string | undefined, string>();
  private readonly added = new Subject<string>();

  /** The patterns of the requests that wait now, and then of each new one. */
  readonly patterns: Observable<string> = defer(() => concat(this.waiting.values(), this.added));

  /** Returns the function that removes it. */
  add(id: string, pattern: string): () => void {
    this.waiting.set(id, pattern);
    this.added.next(pattern);
    return () => this.waiting.delete(id);
  }

  has(id: string | undefined): boolean {
    return this.waiting.has(id);
  }
}

export const localRequests: LocalRequests = new LocalRequests();
