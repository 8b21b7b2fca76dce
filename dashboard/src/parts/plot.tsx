// The frame of a plot over time. The drawing stretches to fit, and so its labels are not part of it.

import type { ComponentChildren, JSX } from "preact";

/** Each has a colour, as the class `series-N`. */
const COLOURS = 6;

export interface Range {
  low: number;
  high: number;
}

/** Where a value lies in a range, from 0 to 100. */
export function position(value: number, { low, high }: Range): number {
  return high > low ? (100 * (value - low)) / (high - low) : 50;
}

export const seriesClass = (index: number): string => `series-${index % COLOURS}`;

interface Props {
  /** What it shows, for those who cannot see it. */
  description: string;
  times: Range;
  top: string;
  bottom: string;
  /** In order of colour. */
  series: string[];
  /** Shapes in a square of 100 by 100, with y going down. */
  children: ComponentChildren;
}

function when(time: number): string {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

export function Plot({ description, times, top, bottom, series, children }: Props): JSX.Element {
  return (
    <div class="plot">
      <div class="axis values">
        <span>{top}</span>
        <span>{bottom}</span>
      </div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label={description}>
        {children}
      </svg>
      <div class="axis times">
        <span>{when(times.low)}</span>
        <span>{when(times.high)}</span>
      </div>
      <ul class="legend">
        {series.slice(0, 2 * COLOURS).map((name, i) => (
          <li key={name}>
            <i class={seriesClass(i)} />
            {name}
          </li>
        ))}
      </ul>
    </div>
  );
}
