// Light, dark, or as the system has it.

import type { JSX } from "preact";

import { Cell, useCell } from "../cell";

const KEY = "skerry.theme";
const theme = new Cell(localStorage.getItem(KEY) ?? "system");

function choose(chosen: string): void {
  document.documentElement.dataset.theme = chosen;
  localStorage.setItem(KEY, chosen);
  theme.set(chosen);
}

choose(theme.value);

export function ThemeChoice(): JSX.Element {
  return (
    <select aria-label="Theme" value={useCell(theme)} onChange={(it) => choose(it.currentTarget.value)}>
      <option value="system">Auto</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}
