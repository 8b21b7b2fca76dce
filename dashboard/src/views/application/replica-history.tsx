// How many replicas each cluster was to have, over the latest decisions.

import type { JSX } from "preact";

import type { Schema } from "../../api/client";
import { useDecisions } from "../../api/reads";
import { count, number, sum } from "../../format";
import { Loaded, Panel } from "../../parts/panel";
import { Plot, position, seriesClass } from "../../parts/plot";
import type { AppId } from "../../place";

const DECISIONS = 50;
/** The smaller clusters beyond these are drawn as one. */
const NAMED_CLUSTERS = 5;

interface Step {
  time: number;
  /** By cluster, over all workloads. */
  replicas: Map<string, number>;
}

function toStep({ createTime = "", workloads }: Schema["Decision"]): Step {
  const replicas = new Map<string, number>();
  for (const { target } of workloads) {
    for (const [cluster, share] of Object.entries(target)) replicas.set(cluster, (replicas.get(cluster) ?? 0) + share);
  }
  return { time: Date.parse(createTime), replicas };
}

/** The groups of clusters that each get a colour. */
function bands(steps: Step[]): string[][] {
  const peak = (cluster: string): number => Math.max(...steps.map(({ replicas }) => replicas.get(cluster) ?? 0));
  const clusters = [...new Set(steps.flatMap(({ replicas }) => [...replicas.keys()]))];
  const ranked = clusters.map((name) => ({ name, peak: peak(name) })).sort((a, b) => b.peak - a.peak);
  const names = ranked.filter((cluster) => cluster.peak > 0).map((cluster) => cluster.name);
  const named = names
    .slice(0, NAMED_CLUSTERS)
    .sort()
    .map((name) => [name]);
  return names.length > NAMED_CLUSTERS ? [...named, names.slice(NAMED_CLUSTERS)] : named;
}

export function ReplicaHistory({ id }: { id: AppId }): JSX.Element | null {
  const history = useDecisions(id, DECISIONS);
  const steps = (history.data ?? []).map(toStep).reverse();
  const groups = bands(steps);
  if (steps.length < 2 || groups.length === 0) return null;
  return (
    <Panel title="Replicas over time" aside={<span class="faint">As decided</span>}>
      <Loaded query={history}>{() => <StackedSteps steps={steps} groups={groups} />}</Loaded>
    </Panel>
  );
}

function StackedSteps({ steps, groups }: { steps: Step[]; groups: string[][] }): JSX.Element {
  const times = { low: steps[0]?.time ?? 0, high: Math.max(Date.now(), steps.at(-1)?.time ?? 0) };
  const totals = { low: 0, high: Math.max(...steps.map(({ replicas }) => sum([...replicas.values()]))) };
  const names = groups.map(([first = "", ...others]) => (others.length > 0 ? `${others.length + 1} others` : first));
  const rectangles: JSX.Element[] = [];
  for (const [i, { time, replicas }] of steps.entries()) {
    const left = position(time, times);
    const right = position(steps[i + 1]?.time ?? times.high, times);
    let top = 100;
    for (const [series, clusters] of groups.entries()) {
      const share = sum(clusters.map((cluster) => replicas.get(cluster) ?? 0));
      const height = position(share, totals);
      top -= height;
      rectangles.push(
        <rect class={seriesClass(series)} x={left} y={top} width={Math.max(right - left, 0)} height={height}>
          <title>{`${names[series]}: ${number(share)}, from ${new Date(time).toLocaleString()}`}</title>
        </rect>,
      );
    }
  }
  const description = `Replicas by cluster over ${count(steps.length, "decision")}, which are listed below`;
  return (
    <Plot description={description} times={times} top={number(totals.high)} bottom="0" series={names}>
      {rectangles}
    </Plot>
  );
}
