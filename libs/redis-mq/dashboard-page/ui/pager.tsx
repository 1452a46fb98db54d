import { useLayoutEffect, useRef } from 'preact/hooks';
import { Button } from './parts.js';

interface Props {
  label: string;
  /** Tells the page on show from the others. */
  place: unknown;
  onPrevious: (() => unknown) | undefined;
  onNext: (() => unknown) | undefined;
}

/** The foot of a list. On another page, it brings the top of its parent into view. */
export function Pager({ label, place, onPrevious, onNext }: Props) {
  const footer = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const list = footer.current!.parentElement!;
    if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
  }, [place]);

  return (
    <footer ref={footer} class="pager" hidden={!onPrevious && !onNext}>
      <span aria-live="polite">{label}</span>
      <Button icon="left" label="Previous page" inactive={!onPrevious} onClick={onPrevious!} />
      <Button icon="right" label="Next page" inactive={!onNext} onClick={onNext!} />
    </footer>
  );
}
