// The lines of a unified diff, under a title.

import type { JSX } from "preact";

const CLASSES: Record<string, string> = { "+": "added", "-": "removed" };

export function UnifiedDiff({ title, lines }: { title: string; lines: string[] }): JSX.Element {
  return (
    <figure class="diff">
      <figcaption>{title}</figcaption>
      <pre tabIndex={0}>
        {lines.map((line) => (
          <span class={CLASSES[line.charAt(0)]}>{line}</span>
        ))}
      </pre>
    </figure>
  );
}
