import { useLayoutEffect, useState } from 'preact/hooks';
import { SearchBox } from '../ui/search-box.js';

/** @param text That of the search on show. */
export function SearchForm({ text, onSearch }: { text: string; onSearch: (text: string) => void }) {
  const [typed, setTyped] = useState(text);
  useLayoutEffect(() => setTyped(text), [text]);
  return (
    <form
      class="search-form"
      role="search"
      onSubmit={(event) => (event.preventDefault(), onSearch(typed.trim()))}
    >
      <SearchBox label="Find by id, payload or error" value={typed} onChange={setTyped} />
      <button class="button">Search</button>
    </form>
  );
}
