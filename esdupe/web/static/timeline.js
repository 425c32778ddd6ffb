// Bar charts of the number of posts over time.

import { createSvgElement, h } from "./dom.js";
import { formatCount, formatDate, formatDateTime, formatInterval, formatNumber } from "./format.js";
import { getFilter, getState } from "./state.js";

const CHART_HEIGHT = 100;
const MIN_BAR_HEIGHT = 7;
const SECONDS_PER_DAY = 86400;

const getBucketStart = (timeline, index) => new Date(Date.parse(timeline.start) + index * timeline.step_seconds * 1000);

/** Returns the labels of the timeline's start and end. */
export function formatTimeRange(timeline) {
  const formatTime = timeline.step_seconds < SECONDS_PER_DAY ? formatDateTime : formatDate;
  return [0, timeline.counts.length].map((index) => formatTime(getBucketStart(timeline, index)));
}

function renderBars({ counts }, attributes, ...overlay) {
  const maxCount = Math.max(...counts);
  const renderBar = (count, index) => {
    const height = Math.max(MIN_BAR_HEIGHT, (CHART_HEIGHT * count) / maxCount);
    return count > 0 && createSvgElement("rect", { class: "bar", x: index + 0.1, y: CHART_HEIGHT - height, width: 0.8, height });
  };
  const viewport = { viewBox: `0 0 ${counts.length} ${CHART_HEIGHT}`, preserveAspectRatio: "none" };
  return createSvgElement("svg", { ...viewport, ...attributes }, counts.map(renderBar), overlay);
}

export const renderSparkline = (timeline) => renderBars(timeline, { class: "sparkline", "aria-hidden": "true" });

/** Returns the part of an interval that is within the page's time range, so that selecting it never widens that. */
function clampToTimeRange(start, end) {
  const { since, until } = getFilter(getState());
  return [since && new Date(since) > start ? new Date(since) : start, until && new Date(until) < end ? new Date(until) : end];
}

/** Renders an interactive chart. A click on a bar, or Enter on one chosen by arrow keys, calls `onSelect(since, until)`. */
export function renderChart(timeline, onSelect) {
  const summary = `Posts per ${formatInterval(timeline.step_seconds)}, at most ${formatNumber(Math.max(...timeline.counts))}`;
  const caption = h("figcaption", { "aria-live": "polite" }, summary);
  const createTarget = (count, index) => {
    const [since, until] = clampToTimeRange(getBucketStart(timeline, index), getBucketStart(timeline, index + 1));
    const description = `${formatCount(count, "post")} from ${formatDateTime(since)}.`;
    const selectRange = () => onSelect(since.toISOString(), until.toISOString());
    const element = createSvgElement("rect", {
      class: "click-target", x: index, width: 1, height: CHART_HEIGHT,
      onpointerenter: () => (caption.textContent = `${description} Click to narrow.`),
      onpointerleave: () => (caption.textContent = summary),
      onclick: selectRange,
    });
    return { element, description, selectRange };
  };
  const targets = timeline.counts.flatMap((count, index) => (count > 0 ? [createTarget(count, index)] : []));
  let selectedIndex = -1;
  const highlightTarget = (index) => {
    targets[selectedIndex]?.element.classList.remove("selected");
    selectedIndex = index;
    targets[index]?.element.classList.add("selected");
    caption.textContent = index < 0 ? summary : `${targets[index].description} Press Enter to narrow.`;
  };
  const onkeydown = ({ key }) => {
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (offset) highlightTarget(Math.min(Math.max(selectedIndex + offset, 0), targets.length - 1));
    if (key === "Enter") targets[selectedIndex]?.selectRange();
  };
  const attributes = { role: "img", "aria-label": `${summary}. The arrow keys choose a bar.`, tabindex: "0", "data-key": "chart" };
  return h("figure", { class: "chart" },
    caption,
    renderBars(timeline, { ...attributes, onkeydown, onblur: () => highlightTarget(-1) }, targets.map(({ element }) => element)),
    h("div", { class: "axis" }, formatTimeRange(timeline).map((label) => h("span", {}, label))));
}
