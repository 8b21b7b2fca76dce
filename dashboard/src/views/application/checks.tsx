// The measurements of the latest rollout that had any, each check against its limits.

import type { JSX } from "preact";

import { api, reply, type Schema } from "../../api/client";
import { useQuery } from "../../api/query";
import { count } from "../../format";
import { ClusterLink } from "../../parts/links";
import { Message } from "../../parts/message";
import { Loaded, useFew } from "../../parts/panel";
import { Plot, position, seriesClass } from "../../parts/plot";
import { Badge, type Condition, worstFirst } from "../../parts/state";
import type { AppId } from "../../place";

type Measurement = Schema["Measurement"];

const FIGURE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

const OUTCOMES: Record<Schema["MeasurementOutcome"], Condition> = {
  OUTCOME_UNSPECIFIED: { state: "STATE_UNKNOWN", text: "Unknown" },
  OUTCOME_PASS: { state: "STATE_READY", text: "Pass" },
  OUTCOME_FAIL: { state: "STATE_FAILED", text: "Fail" },
  OUTCOME_NO_DATA: { state: "STATE_UNKNOWN", text: "No data" },
};

/** `checks` are those of all the policy's stages, as it is now. */
export function Checks({ id, checks }: { id: AppId; checks: Schema["Check"][] }): JSX.Element {
  const route = "/v1/namespaces/{namespace}/applications/{application}/measurements";
  const params = { path: id, query: { pageSize: 500 } };
  const measured = useQuery((signal) => reply(api.GET(route, { params, signal })), params);
  return (
    <Loaded query={measured}>
      {({ measurements }) => {
        const revision = measurements[0]?.revision;
        if (revision === undefined) return <p class="faint">No check has measured anything yet.</p>;
        const latest = measurements.filter((each) => each.revision === revision);
        return [...new Set(latest.map(({ check }) => check))]
          .sort()
          .map((name) => (
            <Check
              key={name}
              title={`Check ${name}, at revision ${revision}`}
              limits={checks.filter((check) => check.name === name)}
              newestFirst={latest.filter(({ check }) => check === name)}
            />
          ));
      }}
    </Loaded>
  );
}

/** Two stages may have checks of one name, with other limits. */
function describeLimits(checks: Schema["Check"][]): string {
  const all = checks.flatMap(({ min, max }) => [
    min !== undefined && `at least ${min}`,
    max !== undefined && `at most ${max}`,
  ]);
  return [...new Set(all)].filter(Boolean).join(", ");
}

function Check(props: { title: string; limits: Schema["Check"][]; newestFirst: Measurement[] }): JSX.Element {
  const { title, limits, newestFirst } = props;
  const lastOfEach = [...new Map(newestFirst.toReversed().map((each) => [each.cluster, each])).values()];
  const [shown, more] = useFew(worstFirst(lastOfEach.map((last) => ({ last, ...OUTCOMES[last.outcome] }))), 6);
  return (
    <figure class="check">
      <figcaption>
        <b>{title}</b> <span class="faint">{describeLimits(limits)}</span>
      </figcaption>
      <Measurements limits={limits} points={newestFirst.filter(({ value }) => value !== undefined).reverse()} />
      {shown.map(({ last, state, text }) => (
        <p key={last.cluster}>
          <ClusterLink name={last.cluster} /> <Badge state={state} text={text} />{" "}
          <span class="faint">
            <Message text={last.message} />
          </span>
        </p>
      ))}
      {more}
    </figure>
  );
}

function Measurements({ limits, points }: { limits: Schema["Check"][]; points: Measurement[] }): JSX.Element | null {
  if (points.length === 0) return null;
  const bounds = limits.flatMap(({ min, max }) => [min, max]).filter((bound) => bound !== undefined);
  const figures = [0, ...bounds, ...points.map(({ value = 0 }) => value)];
  const values = { low: Math.min(...figures), high: Math.max(...figures) };
  const moments = points.map(({ time = "" }) => Date.parse(time));
  const times = { low: Math.min(...moments), high: Math.max(...moments) };
  const x = ({ time = "" }: Measurement): number => position(Date.parse(time), times);
  const y = (value = 0): number => 100 - position(value, values);
  const clusters = [...new Set(points.map(({ cluster }) => cluster))].sort();
  const failures = points.filter(({ outcome }) => outcome === "OUTCOME_FAIL").length;
  return (
    <Plot
      description={`${count(points.length, "measurement")}, of which ${failures} beyond a limit`}
      times={times}
      top={FIGURE.format(values.high)}
      bottom={FIGURE.format(values.low)}
      series={clusters}
    >
      {bounds.map((bound) => (
        <line class="limit" x1={0} x2={100} y1={y(bound)} y2={y(bound)} />
      ))}
      {clusters.map((cluster, i) => {
        const own = points.filter((point) => point.cluster === cluster);
        return (
          <g key={cluster} class={seriesClass(i)}>
            <polyline points={own.map((point) => `${x(point)},${y(point.value)}`).join(" ")} />
            {/* A line of no length with round ends stays a circle when the plot stretches. */}
            {own.map((point) => (
              <path
                class={point.outcome === "OUTCOME_FAIL" ? "point failed" : "point"}
                d={`M${x(point)} ${y(point.value)}h0`}
              >
                <title>{`${cluster}: ${point.message}`}</title>
              </path>
            ))}
          </g>
        );
      })}
    </Plot>
  );
}
