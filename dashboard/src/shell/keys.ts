// Keyboard shortcuts.

import { useEffect } from "preact/hooks";

import { href } from "../place";

/** Moves among the links to applications and clusters. */
function step(by: number): void {
  const links = [...document.querySelectorAll<HTMLElement>("main a.name")];
  links[Math.max(links.findIndex((it) => it === document.activeElement) + by, 0)]?.focus();
}

const ACTIONS = new Map<string, () => void>([
  ["/", () => document.getElementById("search")?.focus()],
  ["f", () => location.assign(href(""))],
  ["a", () => location.assign(href("applications"))],
  ["c", () => location.assign(href("clusters"))],
  ["j", () => step(1)],
  ["k", () => step(-1)],
]);

function onKey(event: KeyboardEvent): void {
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  const action = ACTIONS.get(event.key);
  if (!action || isTyping || document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey)
    return;
  event.preventDefault();
  action();
}

export function useKeys(): void {
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}
