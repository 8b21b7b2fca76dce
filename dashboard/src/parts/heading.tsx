// The top of a view. It names the tab too.

import type { ComponentChildren, JSX } from "preact";
import { useEffect } from "preact/hooks";

interface Props {
  title: string;
  above?: ComponentChildren;
  badge?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Heading({ title, above, badge, actions, children }: Props): JSX.Element {
  useEffect(() => {
    document.title = `${title} · Skerry`;
  }, [title]);
  return (
    <header class="heading">
      {above && <p class="above">{above}</p>}
      <div>
        <h1>{title}</h1>
        {badge}
        {actions}
      </div>
      {children}
    </header>
  );
}

/** Those with no value are left out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): JSX.Element {
  const given = Object.entries(facts).filter(([, value]) => value);
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
