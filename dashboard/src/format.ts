// Numbers, amounts and times in words.

import type { Schema } from "./api/client";

const WHOLE = new Intl.NumberFormat("en");
const ROUGH = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const number = (value: number): string => WHOLE.format(value);
export const count = (value: number, noun: string): string => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const cores = (millis: number): string => `${ROUGH.format(millis / 1000)} ${millis === 1000 ? "core" : "cores"}`;
export const objectName = (key?: Schema["ObjectKey"]): string => `${key?.kind ?? ""}/${key?.name ?? ""}`;
export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

export function bytes(value: number): string {
  const units = ["MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.max(Math.floor(Math.log2(value) / 10) - 2, 0), units.length - 1);
  return `${ROUGH.format(value / 1024 ** (power + 2))} ${units[power] ?? ""}`;
}

export function span(seconds: number): string {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** "PHASE_ROLLED_BACK" is "Rolled back". */
export function word(constant: string): string {
  const words = constant.split("_").slice(1).join(" ");
  return words.slice(0, 1) + words.slice(1).toLowerCase();
}

/** Exactly, unlike `span`: "90s" is "1 min 30 s". */
export function duration(text: string): string {
  const seconds = parseFloat(text);
  const parts = [
    { amount: Math.floor(seconds / 3600), unit: "h" },
    { amount: Math.floor(seconds / 60) % 60, unit: "min" },
    { amount: seconds % 60, unit: "s" },
  ];
  const written = parts.filter(({ amount }) => amount > 0).map(({ amount, unit }) => `${amount} ${unit}`);
  return written.join(" ") || "0 s";
}

/** Never 0% for something, nor 100% for less than all. */
export function percent(part: number, whole: number): string {
  if (part <= 0) return "0%";
  return part >= whole ? "100%" : `${Math.min(Math.max(Math.round((100 * part) / whole), 1), 99)}%`;
}

/** Adds a full stop, unless the text has its own ending. */
export const sentence = (text: string): string => (/[.?!]$/.test(text) ? text : `${text}.`);

/** Names the first few. */
export function list(names: string[], most = 5): string {
  const shown = names.slice(0, most).join(", ");
  return names.length > most ? `${shown} and ${number(names.length - most)} more` : shown;
}
