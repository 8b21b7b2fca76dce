// Filters and pages, which live in the URL, and the table that they narrow.

import type { ComponentChildren, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

import { useCell } from "../cell";
import { here, place, refine } from "../place";

export const PAGE_SIZE = 50;

export function useParameter(name: string): string | undefined {
  return useCell(place).query.get(name) ?? undefined;
}

/** What is typed, once the typing has paused. */
export function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), 150);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}

export function TextFilter({ name, label }: { name: string; label: string }): JSX.Element {
  return (
    <input
      type="search"
      placeholder={label}
      aria-label={label}
      maxLength={250}
      value={useParameter(name) ?? ""}
      onInput={({ currentTarget }) => refine({ [name]: currentTarget.value || undefined })}
    />
  );
}

/** Sets a parameter to this value, or clears it. */
export function Toggle(props: { name: string; value: string; children: ComponentChildren }): JSX.Element {
  const isOn = useParameter(props.name)?.toLowerCase() === props.value.toLowerCase();
  return (
    <button
      class="chip"
      aria-pressed={isOn}
      onClick={() => location.assign(here({ [props.name]: isOn ? undefined : props.value }))}
    >
      {props.children}
    </button>
  );
}

export function Pager({ next }: { next: string }): JSX.Element | null {
  const isLater = useParameter("page") !== undefined;
  if (!isLater && !next) return null;
  return (
    <nav class="pager" aria-label="Pages" onClick={() => scrollTo(0, 0)}>
      {isLater && <a href={here({})}>« First page</a>}
      {next && <a href={here({ page: next })}>Next page ›</a>}
    </nav>
  );
}

export function Table(props: { columns: string[]; children: ComponentChildren }): JSX.Element {
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {props.columns.map((column) => (
              <th key={column} scope="col">
                {column}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{props.children}</tbody>
      </table>
    </div>
  );
}
