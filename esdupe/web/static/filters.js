// The search box, the time range controls, and a chip for each active filter.

import { getById, h, renderButton, setChildren } from "./dom.js";
import { formatDateTime, truncateText } from "./format.js";
import { submitState, updateState } from "./state.js";

const MAX_CHIP_LENGTH = 60;
const NO_TIME_RANGE = { since: "", until: "" };

export const NO_FILTERS = { ...NO_TIME_RANGE, q: "", facet: [] };

const searchForm = getById("search");
const timeRangeSelect = getById("time-range");
const datesForm = getById("dates");
const chipList = getById("chips");
const { q, syntax } = searchForm.elements;
// A date alone means the whole day, so the exclusive end of the range is the next midnight.
const sinceInputs = { date: datesForm.elements.since_date, time: datesForm.elements.since_time, dayOffset: 0 };
const untilInputs = { date: datesForm.elements.until_date, time: datesForm.elements.until_time, dayOffset: 1 };
let renderedState = {};

searchForm.onsubmit = (event) => {
  event.preventDefault();
  submitState({ q: q.value.trim(), syntax: syntax.checked ? "true" : "" });
};
syntax.onchange = () => searchForm.requestSubmit();
q.oninput = () => {
  if (!q.value) updateState({ q: "" });
};
timeRangeSelect.onchange = () => {
  datesForm.hidden = timeRangeSelect.value !== "custom";
  if (datesForm.hidden) updateState({ ...NO_TIME_RANGE, since: timeRangeSelect.value });
};
datesForm.oninput = () => {
  for (const { date, time } of [sinceInputs, untilInputs]) date.required = Boolean(time.value);
};
datesForm.onsubmit = (event) => {
  event.preventDefault();
  submitState({ since: readBound(sinceInputs), until: readBound(untilInputs) });
};

const isDate = (value) => /^\d{4}-/.test(value) && !Number.isNaN(Date.parse(value));

function readBound({ date, time, dayOffset }) {
  if (!date.value) return "";
  const bound = new Date(`${date.value}T${time.value || "00:00"}`);
  if (!time.value) bound.setDate(bound.getDate() + dayOffset);
  return bound.toISOString();
}

function showBound({ date, time, dayOffset }, value) {
  date.required = false;
  date.value = time.value = "";
  if (!isDate(value)) return;
  const bound = new Date(value);
  const isMidnight = bound.getHours() === 0 && bound.getMinutes() === 0;
  if (isMidnight) bound.setDate(bound.getDate() - dayOffset);
  const localTime = new Date(bound - bound.getTimezoneOffset() * 60000).toISOString();
  date.value = localTime.slice(0, 10);
  time.value = isMidnight ? "" : localTime.slice(11, 16);
}

function describeTimeRange({ since, until }) {
  const preset = since && !until && [...timeRangeSelect.options].find((option) => option.value === since);
  if (preset) return preset.text.toLowerCase();
  const describeBound = (prefix, value) => value && `${prefix} ${isDate(value) ? formatDateTime(value) : `${value} ago`}`;
  return [describeBound("from", since), describeBound("to", until)].filter(Boolean).join(" ");
}

/** Returns, for each active filter, its `label` and the `removal`: the change of state that removes it. */
export function describeFilters(state) {
  const timeLabel = describeTimeRange(state);
  return [
    state.q && { label: `“${truncateText(state.q, MAX_CHIP_LENGTH)}”`, removal: { q: "" } },
    timeLabel && { label: timeLabel, removal: NO_TIME_RANGE },
    ...state.facet.map((facetFilter) => ({
      label: truncateText(facetFilter.replace("=", ": "), MAX_CHIP_LENGTH),
      removal: { facet: state.facet.filter((other) => other !== facetFilter) },
    })),
  ].filter(Boolean);
}

export function updateFilters(state, indexInfo) {
  if (state.q !== renderedState.q) q.value = state.q;
  syntax.checked = Boolean(state.syntax);
  timeRangeSelect.hidden = !indexInfo.fields.time;
  if (state.since !== renderedState.since || state.until !== renderedState.until) {
    const isPreset = !state.until && [...timeRangeSelect.options].some((option) => option.value === state.since);
    timeRangeSelect.value = isPreset ? state.since : "custom";
    datesForm.hidden = isPreset;
    showBound(sinceInputs, state.since);
    showBound(untilInputs, state.until);
  }
  renderedState = state;
  updateChips(describeFilters(state));
}

/** If the focused chip is removed, the focus moves to the next one, or else to the results. */
function updateChips(filters) {
  const renderChip = ({ label, removal }) =>
    renderButton([h("bdi", {}, label), " ×"], () => updateState(removal), { class: "chip", "aria-label": `Remove ${label}` });
  const clearButton = renderButton("Clear all", () => updateState(NO_FILTERS), { class: "text-button" });
  const focusedIndex = [...chipList.children].indexOf(document.activeElement);
  setChildren(chipList, filters.map(renderChip), filters.length > 1 && clearButton);
  if (focusedIndex >= 0) (chipList.children[Math.min(focusedIndex, filters.length - 1)] ?? getById("scroller")).focus();
}
