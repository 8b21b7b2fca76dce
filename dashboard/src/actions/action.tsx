// A button that opens a dialog, in which a change is previewed before it can be confirmed.

import { type ComponentChildren, createContext, type JSX } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";

import { reason } from "../api/client";
import { codeOf } from "../api/http";
import { changes } from "../api/live";
import { ONCE, useQuery } from "../api/query";
import { Sentence } from "../parts/message";
import { Loading } from "../parts/panel";

/** What a change would do, and the call that makes exactly that change. */
export interface Proposal {
  preview: ComponentChildren;
  commit: () => Promise<unknown>;
}

interface Dialog {
  /** What the button said when it was pressed. */
  label: string;
  close: () => void;
}

const OpenDialog = createContext<Dialog>({ label: "", close: () => undefined });

export function Action(props: { label: string; title: string; children: ComponentChildren }): JSX.Element {
  // The dialog keeps what it was opened with, so that a change on the page cannot turn it into another action.
  const [opened, setOpened] = useState<typeof props>();
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    if (opened) dialog.current?.showModal();
  }, [opened]);
  // An action that has been taken may no longer be offered, and its button takes the focus with it.
  const button = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    const own = button.current;
    return () => {
      if (document.activeElement === own || dialog.current?.open) {
        setTimeout(() => document.querySelector("main")?.focus({ preventScroll: true }));
      }
    };
  }, []);
  return (
    <>
      <button ref={button} onClick={() => setOpened(props)}>
        {props.label}
      </button>
      {opened && (
        <dialog ref={dialog} aria-label={opened.title} onClose={() => setOpened(undefined)}>
          <h2>{opened.title}</h2>
          <OpenDialog.Provider value={{ label: opened.label, close: () => dialog.current?.close() }}>
            {opened.children}
          </OpenDialog.Provider>
        </dialog>
      )}
    </>
  );
}

/** It calls `propose` again when `inputs` change, and nothing can be confirmed until that has answered. */
export function Confirmation(props: {
  propose: (signal: AbortSignal) => Promise<Proposal>;
  inputs?: unknown;
  /** The user is still typing. */
  isChanging?: boolean;
}): JSX.Element {
  const { label, close } = useContext(OpenDialog);
  const [attempt, setAttempt] = useState(0);
  const [failure, setFailure] = useState<string>();
  const [isBusy, setBusy] = useState(false);
  const { data, error, isBehind } = useQuery(props.propose, [props.inputs, attempt], ONCE);
  const proposal = error === undefined && !isBehind && !props.isChanging ? data : undefined;

  const confirm = async (): Promise<void> => {
    setBusy(true);
    try {
      await proposal?.commit();
      changes.set(changes.value + 1);
      close();
    } catch (error) {
      const isRefused = (codeOf(error) ?? 500) < 500;
      setFailure(`${isRefused ? "Nothing was changed" : "It may or may not have been done"}: ${reason(error)}`);
      setAttempt(attempt + 1);
    } finally {
      setBusy(false);
    }
  };
  const problem = error === undefined ? failure : `This cannot be done now: ${error}`;
  return (
    <>
      {problem !== undefined && (
        <p class="notice failed" role="alert">
          <Sentence text={problem} />
        </p>
      )}
      {proposal ? <div class="preview">{proposal.preview}</div> : error === undefined && <Loading />}
      <div class="buttons">
        <button onClick={close}>Cancel</button>
        <button class="primary" disabled={!proposal || isBusy} onClick={() => void confirm()}>
          {label}
        </button>
      </div>
    </>
  );
}
