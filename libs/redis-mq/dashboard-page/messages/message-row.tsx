import { useState } from 'preact/hooks';
import type { MessageView } from '../../src/addons/dashboard/protocol.js';
import type { PageAddress } from '../data/api.js';
import { moment, plural, relative, size, visible } from '../data/format.js';
import { Icon } from '../ui/icon.js';
import { Button } from '../ui/parts.js';
import { Payload } from './payload.js';
import type { Clear } from './use-clearing.js';

const PREVIEW_LENGTH = 200;

interface Props {
  message: MessageView;
  address: PageAddress;
  /** Given where the message can be redriven or purged. */
  clear: Clear | undefined;
  isSelected: boolean;
  onSelect: (isSelected: boolean) => void;
}

export function MessageRow({ message, address, clear, isSelected, onSelect }: Props) {
  const [isOpen, setOpen] = useState(false);
  const { payload, error, attempts } = message;
  const id = visible(message.id);
  const time = message.failedAt ?? message.dueAt;
  return (
    <li data-selected={isSelected}>
      <div class="message">
        {clear && (
          <input
            type="checkbox"
            aria-label={`Select ${id}`}
            checked={isSelected}
            onChange={(event) => onSelect(event.currentTarget.checked)}
          />
        )}
        <button
          type="button"
          class="preview"
          aria-expanded={isOpen}
          onClick={() => setOpen(!isOpen)}
        >
          <Icon name="right" />
          {id && <code class="id">{id}</code>}
          <span class="text">
            {error && <span class="error">{previewOf(error)}</span>}
            <code>{payload.format === 'binary' ? 'Binary data' : previewOf(payload.text)}</code>
          </span>
          <span class="note">{attempts ? plural(attempts, 'attempt') : size(payload.size)}</span>
          {time !== undefined && (
            <span class="note" title={moment(time)}>
              {relative(time)}
            </span>
          )}
        </button>
        {clear && (
          <div class="buttons">
            <Button
              icon="redrive"
              look="quiet"
              label={`Redrive ${id}`}
              onClick={() => clear('redrive', [message.id])}
            />
            <Button
              icon="purge"
              look="quiet"
              label={`Purge ${id}`}
              onClick={() => clear('purge', [message.id])}
            />
          </div>
        )}
      </div>
      {isOpen && <Details message={message} address={address} />}
    </li>
  );
}

function Details({ message, address }: Pick<Props, 'message' | 'address'>) {
  const { id, headers, error = '', stack = '', failedAt, dueAt } = message;
  const facts = [
    ['Id', id],
    ['Failed', failedAt && moment(failedAt)],
    ['Due', dueAt && moment(dueAt)],
  ].filter((fact): fact is [string, string] => Boolean(fact[1]));
  // A stack begins with its error's message, unless that was changed after the throw.
  const failure = stack.includes(error) ? stack : `${error}\n${stack}`;
  return (
    <div class="details">
      <Payload payload={message.payload} address={address} />
      {failure && (
        <section class="pane">
          <header>
            <h3>{stack ? 'Stack' : 'Last error'}</h3>
          </header>
          <pre tabIndex={0}>{visible(failure)}</pre>
        </section>
      )}
      <dl class="facts">
        {facts.map(([name, value]) => (
          <div>
            <dt>{name}</dt>
            <dd>{visible(value)}</dd>
          </div>
        ))}
        {headers.map(([name, value]) => (
          <div>
            <dt>
              Header <code>{visible(name)}</code>
            </dt>
            <dd>{visible(value)}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

function previewOf(text: string): string {
  return visible(text.slice(0, PREVIEW_LENGTH));
}
