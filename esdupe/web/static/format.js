// Formatting of numbers, times and texts, in the browser's locale and time zone.

import { h } from "./dom.js";

const dateTimeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const TIME_UNITS = [["week", 604800], ["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

export const formatNumber = (value) => value.toLocaleString();
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Rounds down, so that only equal texts show 100%. */
export const formatPercent = (ratio) => `${Math.floor(ratio * 100 + 1e-4)}%`;
export const formatDateTime = (time) => dateTimeFormat.format(new Date(time));
export const formatDate = (time) => dateFormat.format(new Date(time));

export function renderTime(time) {
  return time && h("time", { datetime: time, title: time }, formatDateTime(time));
}

/** Formats an exact interval, such as "hour" or "6 hours". */
export function formatInterval(seconds) {
  const [unit, unitSeconds] = TIME_UNITS.find(([, unitSeconds]) => seconds % unitSeconds === 0);
  return seconds === unitSeconds ? unit : formatCount(seconds / unitSeconds, unit);
}

/** Formats the approximate time between two timestamps. Returns `undefined` below two seconds. */
export function formatElapsedTime(start, end) {
  const seconds = (Date.parse(end) - Date.parse(start)) / 1000;
  const [unit, unitSeconds] = TIME_UNITS.find(([, unitSeconds]) => seconds >= 2 * unitSeconds) ?? [];
  return unit && formatCount(Math.round(seconds / unitSeconds), unit);
}

export function formatFileSize(bytes) {
  const exponent = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${formatNumber(Number((bytes / 1000 ** exponent).toPrecision(3)))} ${["B", "kB", "MB", "GB"][exponent]}`;
}

export function renderAuthorCount({ authors, authors_error }) {
  if (!authors_error) return formatNumber(authors);
  return h("span", { title: `An estimate, within ${formatNumber(authors_error)}` }, `≈${formatNumber(authors)}`);
}

/** Returns the text of a post without HTML tags and entities. */
export const getDisplayText = (post) => post.decoded_text ?? post.text;

/** Truncates `text` without splitting a surrogate pair. */
export function truncateText(text, maxLength) {
  return text.length > maxLength ? `${text.slice(0, maxLength).replace(/[\ud800-\udbff]$/, "")}…` : text;
}
