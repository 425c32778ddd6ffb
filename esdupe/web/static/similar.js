// The similarity search: its form and its results.

import { postJson } from "./api.js";
import { renderComparison } from "./comparison.js";
import { getById, h, renderMessage } from "./dom.js";
import { formatCount, formatNumber, formatPercent, getDisplayText } from "./format.js";
import { translateMessage } from "./messages.js";
import { suggestRemovals } from "./no-results.js";
import { renderClusterLink, renderMoreButton, renderPost } from "./posts.js";
import { DEFAULT_STATE, NO_CLUSTER, buildSimilarQuery, getFilter, submitState } from "./state.js";

const MAX_HITS = 10_000;

const form = getById("similar");
const { text, method, threshold, radius, rerank, copies } = form.elements;
let renderedQueryKey;

form.onsubmit = (event) => {
  event.preventDefault();
  submitState({
    ...NO_CLUSTER,
    text: text.value,
    method: method.value,
    threshold: threshold.disabled ? "" : threshold.value,
    radius: radius.disabled ? "" : radius.value,
    rerank: rerank.value,
    copies: copies.checked ? "1" : "",
    hits: "",
  });
};
form.onchange = (event) => {
  showMethodControls();
  if (event.target !== text && text.value) form.requestSubmit();
};
text.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
};

/** A hidden control is also disabled, because an invalid value in it would block the form. */
function showMethodControls() {
  threshold.disabled = threshold.parentElement.hidden = method.value !== "near";
  radius.disabled = radius.parentElement.hidden = method.value !== "simhash";
}

export function updateSimilarForm(state, indexInfo) {
  form.hidden = state.view !== "similar";
  const queryKey = JSON.stringify(buildSimilarQuery(state));
  if (queryKey === renderedQueryKey) return; // keep unsubmitted input when only a filter changes
  renderedQueryKey = queryKey;
  text.value = state.text;
  method.value = state.method;
  threshold.value = state.threshold;
  threshold.placeholder = Math.round(indexInfo.threshold * 100);
  radius.value = state.radius;
  radius.placeholder = DEFAULT_STATE.radius;
  rerank.value = state.rerank;
  copies.checked = Boolean(state.copies);
  showMethodControls();
}

export async function loadSimilarPosts(state, indexInfo, signal) {
  if (!state.text) return renderMessage("Paste a text above", "The search, the time range and the filters apply here too.");
  const fetchMatches = (filter) => postJson("similar", { ...filter, ...buildSimilarQuery(state), size: state.hits }, signal);
  const matches = await fetchMatches(getFilter(state));
  const note = matches.note && h("p", { class: "note" }, translateMessage(matches.note));
  if (!matches.hits.length) {
    if (matches.complete && matches.note) return renderMessage("No similar posts", translateMessage(matches.note));
    const suggestions = await suggestRemovals(state, async (filter) => (await fetchMatches(filter)).total);
    if (suggestions.length) return renderMessage("No similar posts match the filters", ...suggestions);
    return [note, renderMessage("No similar posts", describeNoMatch(state, indexInfo))];
  }
  const listedCount = matches.hits.reduce((sum, hit) => sum + hit.copies, 0);
  const nextSize = Math.min(MAX_HITS, 2 * state.hits);
  const hasMore = listedCount < matches.total || matches.note?.includes("`size`");
  return [
    h("div", { class: "heading" }, h("p", { class: "summary" },
      h("strong", {}, !matches.complete && "At least ", formatCount(matches.total, "similar post")),
      listedCount < matches.total && `, of which the best ${formatNumber(listedCount)} are listed`)),
    note,
    h("ol", { class: "posts" }, matches.hits.map((hit) => renderHit(hit, state))),
    hasMore && nextSize > state.hits && renderMoreButton("Load more", { hits: String(nextSize) }),
  ];
}

function describeNoMatch(state, indexInfo) {
  const minimum = formatPercent(state.threshold / 100 || indexInfo.threshold);
  return {
    near: `None is at least ${minimum} alike. Lower “At least”, or try “More like this”.`,
    simhash: `None was found within ${formatCount(Number(state.radius), "bit")}. Raise “Within”, or try “Near-duplicates”.`,
    mlt: "No post has enough of these words. Try “Fuzzy words”, which allows other spellings.",
    fuzzy: "No post has most of these words, even misspelled. Try fewer words, or “More like this”.",
  }[state.method];
}

/** Each method has its own measure, and only that of "near" is the similarity that Compare shows. */
function describeScore({ score, distance }, { method, rerank }) {
  if (rerank) return `${formatPercent(score)} by ${rerank === "ncd" ? "compression" : "edit distance"}`;
  if (method === "simhash") return `${formatCount(distance, "bit")} apart`;
  if (method === "mlt") return `score ${score.toFixed(1)}`;
  return `${formatPercent(score)} ${method === "fuzzy" ? "of your words" : "alike"}`;
}

function renderHit(hit, state) {
  const [compareButton, comparisonPanel] = renderComparison(state.text, getDisplayText(hit.post), ["Your text", "This post"]);
  return renderPost(hit.post, {
    badges: [h("span", { class: "badge" }, describeScore(hit, state)), hit.copies > 1 && h("b", {}, formatCount(hit.copies, "post"))],
    actions: [renderClusterLink(hit.post), compareButton],
    footer: comparisonPanel,
  });
}
