// How long ago something was, kept current.

import type { JSX } from "preact";

import { Cell, useCell } from "../cell";
import { span } from "../format";

const clock = new Cell(0);

setInterval(() => clock.set(Date.now()), 1000);

export function Ago({ time }: { time?: string | number }): JSX.Element | null {
  useCell(clock);
  if (time === undefined) return null;
  const date = new Date(time);
  const seconds = (Date.now() - date.getTime()) / 1000;
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {seconds < 2 ? "just now" : `${span(seconds)} ago`}
    </time>
  );
}
