import type { ComponentChildren } from 'preact';
import type { Tone } from '../data/queues.js';
import { Icon, type IconName } from './icon.js';

export function Badge({ label, tone }: { label: string; tone: Tone }) {
  return (
    <span class="badge" data-tone={tone}>
      {label}
    </span>
  );
}

interface ButtonProps {
  icon?: IconName;
  look?: 'primary' | 'danger' | 'quiet';
  /** Unlike a disabled button, an inactive one keeps the focus. */
  inactive?: boolean;
  pressed?: boolean;
  /** The name of a button with no text. */
  label?: string;
  onClick: () => unknown;
  children?: ComponentChildren;
}

export function Button({ icon, look, inactive, pressed, label, onClick, children }: ButtonProps) {
  return (
    <button
      type="button"
      class={children ? 'button' : 'button square'}
      data-look={look}
      aria-disabled={inactive}
      aria-pressed={pressed}
      aria-label={label}
      title={label}
      onClick={() => inactive || onClick()}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

interface EmptyProps {
  icon: IconName;
  tone?: Tone;
  title: string;
  children: ComponentChildren;
}

export function Empty({ icon, tone = 'neutral', title, children }: EmptyProps) {
  return (
    <div class="empty">
      <span class="emblem" data-tone={tone}>
        <Icon name={icon} />
      </span>
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Failure({ title, error }: { title: string; error: Error }) {
  return (
    <Empty icon="alert" tone="bad" title={title}>
      <code>{error.message}</code>
    </Empty>
  );
}

/** Stands in for `what` while it is being read, or cannot be. */
export function Pending({ what, error }: { what: string; error: Error | undefined }) {
  if (error) return <Failure title={`${what} could not be read`} error={error} />;
  return <div class="empty" role="progressbar" aria-label="Loading" />;
}
