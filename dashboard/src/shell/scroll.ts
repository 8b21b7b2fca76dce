// Keeps each view's place in the browser's history. The browser cannot, since a view is empty until its data comes.

import { useEffect } from "preact/hooks";

const PATIENCE_MS = 3000;

let saving: ReturnType<typeof setTimeout> | undefined;

function save(): void {
  clearTimeout(saving);
  history.replaceState({ top: scrollY }, "");
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(saving);
  saving = setTimeout(save, 500);
});
// A link may be followed before that.
addEventListener("click", save, { capture: true });

/** Scrolls, whenever `view` changes, to where the reader left it, or else to its top. */
export function useScrollRestoration(view: string): void {
  useEffect(() => {
    const top = (history.state as { top?: number } | null)?.top ?? 0;
    const giveUp = Date.now() + PATIENCE_MS;
    let frame = 0;
    const attempt = (): void => {
      scrollTo(0, top);
      clearTimeout(saving);
      if (scrollY < top - 1 && Date.now() < giveUp) frame = requestAnimationFrame(attempt);
    };
    attempt();
    return () => cancelAnimationFrame(frame);
  }, [view]);
}
