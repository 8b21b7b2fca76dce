// Skerry's messages put commands in backticks.

import type { JSX } from "preact";

export function Message({ text }: { text: string }): JSX.Element {
  return <>{text.split(/`(skerry [^`]*)`/).map((piece, i) => (i % 2 === 1 ? <code>{piece}</code> : piece))}</>;
}
