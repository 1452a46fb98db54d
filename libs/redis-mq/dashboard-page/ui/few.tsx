import { useState } from 'preact/hooks';
import { count } from '../data/format.js';
import { Button } from './parts.js';

const FEW = 5;

/** The first few of `items`, and a footer that shows the rest. */
export function useFew<Item>(items: Item[]) {
  const [showsAll, setShowsAll] = useState(false);
  const footer = items.length > FEW && (
    <footer class="pager">
      <Button look="quiet" onClick={() => setShowsAll(!showsAll)}>
        {showsAll ? 'Show fewer' : `Show ${count(items.length - FEW)} more`}
      </Button>
    </footer>
  );
  return [showsAll ? items : items.slice(0, FEW), footer] as const;
}
