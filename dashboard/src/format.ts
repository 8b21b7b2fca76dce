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
