import { useState } from 'preact/hooks';
import { clock, compact, count, rate } from '../data/format.js';
import type { Metric, Sample } from '../data/history.js';
import { plot } from './plot.js';

const METRICS = {
  throughput: { title: 'Throughput', unit: 'per second', format: rate },
  failureRate: { title: 'Failures', unit: 'per second', format: rate },
  backlog: { title: 'Backlog', unit: 'waiting', format: count },
};
const KEY_STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1 };
const SPARKLINE_SPAN = 60_000;

interface Props {
  metric: Metric;
  samples: Sample[];
}

/** A live chart. The pointer or the arrow keys read out any sample. */
export function Chart({ metric, samples, note }: Props & { note: string }) {
  const { title, unit, format } = METRICS[metric];
  const { top, span, points, line, area } = plot(samples, metric);
  const [pickedAt, pick] = useState<number>();
  const picked = points.find(({ sample }) => sample.at === pickedAt);
  const last = points.at(-1)!;
  const marked = picked ?? last;
  const readout = `${format(marked.sample[metric])} ${unit}`;

  function onPointerMove(event: PointerEvent): void {
    const { left, width } = (event.currentTarget as Element).getBoundingClientRect();
    const distance = ({ x }: { x: number }) => Math.abs(left + (x * width) / 100 - event.clientX);
    pick(points.reduce((a, b) => (distance(b) < distance(a) ? b : a)).sample.at);
  }

  function onKeyDown({ key }: KeyboardEvent): void {
    const step = KEY_STEPS[key];
    if (step) pick((points[points.indexOf(marked) + step] ?? marked).sample.at);
  }

  return (
    <section class="card chart" data-metric={metric} aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="note">{note}</span>
        <p>
          <strong>{format(last.sample[metric])}</strong> {unit}
        </p>
      </header>
      <div class="axis y" aria-hidden="true">
        <span>{compact(top)}</span>
        <span>{compact(top / 2)}</span>
        <span>0</span>
      </div>
      <div
        class="plot"
        tabIndex={0}
        role="slider"
        aria-label={`${title} over time`}
        aria-valuemax={points.length - 1}
        aria-valuenow={points.indexOf(marked)}
        aria-valuetext={`${readout} at ${clock(marked.sample.at)}`}
        onPointerMove={onPointerMove}
        onPointerLeave={() => pick(undefined)}
        onKeyDown={onKeyDown}
        onBlur={() => pick(undefined)}
      >
        <svg viewBox="0 0 100 100" preserveAspectRatio="none">
          <linearGradient id={`fade-${metric}`} x2="0" y2="1">
            <stop stop-opacity="0.24" />
            <stop offset="1" stop-opacity="0.02" />
          </linearGradient>
          <path class="grid" d="M0 0H100M0 50H100M0 100H100" />
          <path d={area} fill={`url(#fade-${metric})`} />
          {picked && <path class="cursor" d={`M${picked.x} 0V100`} />}
          <path class="line" d={line} />
        </svg>
        <span class="marker" style={{ left: `${marked.x}%`, top: `${marked.y}%` }} />
        {picked && (
          <span class="tooltip" style={{ left: `${picked.x}%`, translate: `-${picked.x}% -100%` }}>
            <strong>{readout}</strong> {clock(picked.sample.at)}
          </span>
        )}
      </div>
      <div class="axis x" aria-hidden="true">
        <span>{clock(last.sample.at - span)}</span>
        <span>{clock(last.sample.at - span / 2)}</span>
        <span>{clock(last.sample.at)}</span>
      </div>
    </section>
  );
}

export function Sparkline({ metric, samples }: Props) {
  const end = samples.at(-1)!.at;
  const recent = samples.filter(({ at }) => end - at <= SPARKLINE_SPAN);
  const { line, area } = plot(recent, metric);
  return (
    <svg
      class="sparkline"
      data-metric={metric}
      data-flat={recent.every((sample) => sample[metric] === 0)}
      viewBox="0 0 100 100"
      preserveAspectRatio="none"
      aria-hidden="true"
    >
      <path class="area" d={area} />
      <path class="line" d={line} />
    </svg>
  );
}
