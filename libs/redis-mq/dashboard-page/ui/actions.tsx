import { type ComponentChildren, createContext } from 'preact';
import { useContext, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Icon } from './icon.js';
import { Button } from './parts.js';

export interface Question {
  title: string;
  detail: string;
  verb: string;
  isDestructive?: boolean;
}

export interface Task {
  /** Asked first, if given. */
  question?: Question;
  /** Gives what to tell the user. */
  run: () => Promise<string>;
}

interface Notice {
  text: string;
  tone: 'good' | 'bad';
}

const NOTICE_DURATION = 5_000;

const Perform = createContext<(task: Task) => void>(() => {});

/** Gives the function that confirms a task, runs it and tells how it went. */
export const usePerform = () => useContext(Perform);

export function ActionsProvider(props: {
  onChange: () => Promise<void>;
  children: ComponentChildren;
}) {
  const [asked, setAsked] = useState<Task>();
  const [notice, setNotice] = useState<Notice>();

  async function run(task: Task): Promise<void> {
    const outcome = await task.run().then(
      (text): Notice => ({ text, tone: 'good' }),
      (error: Error): Notice => ({ text: error.message, tone: 'bad' }),
    );
    await props.onChange();
    setNotice(outcome);
  }

  // A failure stays until it is dismissed.
  useEffect(() => {
    if (notice?.tone !== 'good') return undefined;
    const timer = setTimeout(() => setNotice(undefined), NOTICE_DURATION);
    return () => clearTimeout(timer);
  }, [notice]);

  return (
    <Perform.Provider value={(task) => (task.question ? setAsked(task) : void run(task))}>
      {props.children}
      {asked?.question && (
        <Confirm {...asked.question} onYes={() => run(asked)} onClose={() => setAsked(undefined)} />
      )}
      <div class="notices" role="status">
        {notice && (
          <div class="notice" data-tone={notice.tone}>
            <Icon name={notice.tone === 'good' ? 'check' : 'alert'} />
            <p>{notice.text}</p>
            <Button
              icon="close"
              look="quiet"
              label="Dismiss"
              onClick={() => setNotice(undefined)}
            />
          </div>
        )}
      </div>
    </Perform.Provider>
  );
}

function Confirm(props: Question & { onYes: () => Promise<void>; onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [isBusy, setBusy] = useState(false);
  useLayoutEffect(() => dialog.current!.showModal(), []);

  async function confirm(): Promise<void> {
    setBusy(true);
    await props.onYes();
    dialog.current?.close();
  }

  // Cancel comes first, so it has the focus and a stray Enter does no harm.
  return (
    <dialog
      ref={dialog}
      aria-labelledby="question"
      aria-describedby="detail"
      onClose={props.onClose}
    >
      <h2 id="question">{props.title}</h2>
      <p id="detail">{props.detail}</p>
      <footer>
        <Button inactive={isBusy} onClick={() => dialog.current!.close()}>
          Cancel
        </Button>
        <Button
          look={props.isDestructive ? 'danger' : 'primary'}
          inactive={isBusy}
          onClick={confirm}
        >
          {isBusy ? 'Working…' : props.verb}
        </Button>
      </footer>
    </dialog>
  );
}
