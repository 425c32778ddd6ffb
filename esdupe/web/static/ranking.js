// The ranking of the most shared texts, links or images.

import { getJson } from "./api.js";
import { renderCorrectionsSummary, renderRowBadges } from "./curation.js";
import { h, renderMessage } from "./dom.js";
import { formatCount, formatDateTime, formatElapsedTime, formatNumber, renderAuthorCount, renderTime, truncateText } from "./format.js";
import { explainNoPosts } from "./no-results.js";
import { renderMoreButton } from "./posts.js";
import { renderReportButton } from "./report.js";
import { VIEWS, buildLinkAttributes, getFilter, updateState } from "./state.js";
import { renderStoryDisclosure, renderStoryNote } from "./stories.js";
import { renderThumbnail } from "./thumbnail.js";
import { formatTimeRange, renderSparkline } from "./timeline.js";

const MAX_SIZE = 1000;
const MAX_SAMPLE_LENGTH = 500;
const MAX_MIN_WORDS = 100;
// Fields that count the reactions to a post. Those of its author, or of a post that it quotes, are excluded.
const ENGAGEMENT_NAME = /like|share|retweet|repost|reblog|forward|comment|repl[yi]|reaction|favou?rite|quote|upvote|engagement/i;
const OTHER_NAME = /^(user|author|account|\w+_status)[._]|[._]id$|Id$/;

export const getRankingOptions = ({ rank, min_words, min_authors, engagement }) =>
  ({ rank, min_words, min_authors, engagement: rank === "engagement" ? engagement : [] });

export const formatEngagement = ({ engagement }) => formatNumber(Math.round(engagement * 100) / 100);

export async function loadRanking(state, indexInfo, signal) {
  const { by, noun } = VIEWS[state.view];
  if (by === "image" && !indexInfo.fields.image) {
    return renderMessage("This index has no pictures", "Its posts were indexed without an image field.");
  }
  const parameters = { ...getFilter(state), ...getRankingOptions(state), by, size: state.size };
  const ranking = await getJson("most-shared", parameters, signal);
  const { clusters } = ranking;
  const nextSize = Math.min(MAX_SIZE, 2 * state.size);
  return [
    h("div", { class: "heading" }, h("p", { class: "summary" }, renderSummary(ranking)), renderRankSelector(state, indexInfo)),
    state.rank === "engagement" && renderEngagementFields(state, indexInfo),
    h("div", { class: "ranking-options" },
      renderMinimums(ranking, state, indexInfo),
      h("div", { class: "ranking-tools" }, renderCorrectionsSummary(ranking), renderReportButton(ranking, parameters))),
    renderStoryNote(ranking),
    buildNotes(ranking).filter(Boolean).map((note) => h("p", { class: "note" }, note)),
    clusters.length ? renderTable(ranking, indexInfo) : await explainNoRows(ranking, state, noun, signal),
    clusters.length >= state.size && nextSize > state.size &&
      renderMoreButton(`Show the top ${formatNumber(nextSize)}`, { size: String(nextSize) }),
  ];
}

function renderSummary({ total, rank, since, until }) {
  const period = rank === "growth" && since && until &&
    ` from ${formatDateTime(since)} to ${formatDateTime(until)}, against the period before`;
  return [h("strong", {}, formatCount(total, "post")), period];
}

function renderMinimums({ by, too_short }, state, { fields }) {
  const renderInput = (name, label, max) => {
    const onchange = ({ target }) => target.reportValidity() && updateState({ [name]: target.value && String(target.valueAsNumber) });
    return h("label", {}, `${label} `, h("input", { name, type: "number", min: "1", max, value: state[name], "data-key": name, onchange }));
  };
  const reason = state.min_words > 1 ? `fewer than ${state.min_words} words` : "no words";
  return h("div", { class: "minimums" },
    (by === "cluster" || by === "story") && renderInput("min_words", "Minimum words", String(MAX_MIN_WORDS)),
    (fields.author || state.min_authors > 1) && renderInput("min_authors", "Minimum authors"),
    too_short > 0 && h("span", { class: "too-short" }, `${formatCount(too_short, "post")} not ranked: placeholders, or texts with ${reason}`));
}

function buildNotes({ exact, unenriched, unmigrated }) {
  return [
    !exact && "Some numbers of authors are estimates, so rows that are close may be out of order.",
    unenriched > 0 && `${formatCount(unenriched, "post")} not yet enriched, and so in no row. The index's administrator can enrich them.`,
    unmigrated > 0 &&
      `${formatCount(unmigrated, "post")} in an older format, and so ranked even if short. The index's administrator can migrate them.`,
  ];
}

function renderRankSelector(state, { fields, numeric_fields }) {
  const renderOption = (rank, label, changes) =>
    h("a", { ...buildLinkAttributes({ rank, ...changes }), "data-key": rank, "aria-current": rank === state.rank && "true" }, label);
  const reactionFields = numeric_fields.filter((field) => ENGAGEMENT_NAME.test(field) && !OTHER_NAME.test(field));
  const engagement = [state.engagement, reactionFields, numeric_fields.slice(0, 1)].find((names) => names.length);
  return Boolean(fields.author || fields.time || engagement) && h("nav", { class: "rank-selector", "aria-label": "Rank by" },
    renderOption("posts", "Posts"),
    fields.author && renderOption("authors", "Authors"),
    engagement && renderOption("engagement", "Engagement", { engagement }),
    fields.time && renderOption("growth", "Growth"));
}

function renderEngagementFields({ engagement }, { numeric_fields }) {
  const renderCheckbox = (field) => {
    const isChecked = engagement.includes(field);
    const onchange = () => updateState({ engagement: isChecked ? engagement.filter((other) => other !== field) : [...engagement, field] });
    const disabled = isChecked && engagement.length === 1 && "";
    return h("label", {}, h("input", { type: "checkbox", checked: isChecked && "", disabled, "data-key": `sum ${field}`, onchange }), field);
  };
  return h("div", { class: "minimums", role: "group", "aria-label": "Sum of" }, "Sum of", numeric_fields.map(renderCheckbox));
}

async function explainNoRows({ total, unenriched, muted, rank, too_short }, state, noun, signal) {
  if (!total) return explainNoPosts(state, signal);
  const postsLink = h("a", buildLinkAttributes({ view: "posts" }), "List the matching posts");
  if (unenriched === total) return renderMessage("No matching post is enriched yet", postsLink);
  if (muted === total) return renderMessage("Every matching post is in a muted row", postsLink);
  if (too_short === total) return renderMessage("Every matching post is too short to be ranked", postsLink);
  const conditions = [muted > 0 && "is not muted", (too_short > 0 || state.min_authors > 1) && "meets the minimums"].filter(Boolean);
  const subject = conditions.length ? `No ${noun} that ${conditions.join(" and ")}` : `No ${noun}`;
  return renderMessage(`${subject} is shared more than once${rank === "growth" ? " and grew in this period" : ""}`, postsLink);
}

const describeSingleAuthor = ({ origin, first }) => ((origin ?? first).author === first.author ? "One account only" : "One matching account");

/** The origin may be outside the filter. The duration is that of the matching posts, so it is then left out. */
function renderOrigin({ origin, first, first_time, last_time }) {
  const { id, time, author } = origin ?? first;
  const duration = id === first.id && formatElapsedTime(first_time, last_time);
  return [
    time && ["Started ", renderTime(time), " "],
    author && ["by ", h("bdi", {}, author)],
    duration && h("span", { class: "duration" }, ` · lasted ${duration}`),
  ];
}

function renderTable({ clusters, by, rank }, indexInfo) {
  const timeline = clusters.find((row) => row.timeline)?.timeline;
  const columns = [
    rank === "growth" && { name: "growth", label: "Growth", renderValue: (row) => `${row.growth > 0 ? "+" : ""}${formatNumber(row.growth)}` },
    rank === "engagement" && { name: "engagement", label: "Engagement", renderValue: formatEngagement },
    { name: "posts", label: rank === "growth" ? "In period" : "Posts", renderValue: (row) => formatNumber(row.count) },
    indexInfo.fields.author && { name: "authors", label: "Authors", renderValue: renderAuthorCount },
  ].filter(Boolean);

  const renderMetric = (row, { name, renderValue }) => {
    const value = renderValue(row);
    return h("span", { class: `metric ${name}${name === rank ? " sort-key" : ""}` },
      h("b", {}, value), h("small", {}, ` ${value === "1" ? name.replace(/s$/, "") : name}`));
  };

  const renderRow = (row, index) => {
    const link = buildLinkAttributes({ cluster: row.cluster, variant: "" });
    return h("li", {}, h("a", { class: "row", "data-cluster": row.cluster, "data-key": row.cluster, ...link },
      h("span", { class: "row-number" }, index + 1),
      renderThumbnail(row, by, indexInfo),
      h("span", { class: "content" },
        renderRowBadges(row),
        by === "link" && h("span", { class: "link" }, row.cluster),
        h("span", { class: `sample ${by}`, dir: "auto" }, truncateText(row.text, MAX_SAMPLE_LENGTH) || "No text"),
        h("span", { class: "first-seen" },
          row.single_author && [h("b", { class: "single-author" }, describeSingleAuthor(row)), " "],
          renderOrigin(row))),
      h("span", { class: "metrics" },
        columns.map((column) => renderMetric(row, column)),
        timeline && h("span", { class: "timeline" }, row.timeline && renderSparkline(row.timeline)))),
      renderStoryDisclosure(row));
  };

  return [
    h("div", { class: "column-headers", "aria-hidden": "true" },
      timeline && h("span", { class: "content" }, `Timelines run from ${formatTimeRange(timeline).join(" to ")}`),
      columns.map(({ name, label }) => h("span", { class: `metric ${name}` }, label)),
      timeline && h("span", { class: "timeline" }, "Timeline")),
    h("ol", { class: "rows" }, clusters.map(renderRow)),
  ];
}
