// Skerry's messages put commands and names in backticks.

import type { JSX } from "preact";

import { sentence } from "../format";

export function Message({ text }: { text: string }): JSX.Element {
  return <>{text.split(/`([^`]+)`/).map((piece, i) => (i % 2 === 1 ? <code>{piece}</code> : piece))}</>;
}

/** A message that ends a sentence. */
export function Sentence({ text }: { text: string }): JSX.Element {
  return <Message text={sentence(text)} />;
}

export function Notices({ texts, prefix = "" }: { texts: string[]; prefix?: string }): JSX.Element {
  return (
    <>
      {texts.map((text) => (
        <p key={text} class="notice">
          <Message text={prefix + text} />
        </p>
      ))}
    </>
  );
}
