// Two texts side by side, with the differing words highlighted, and whether they are near-duplicates.

import { postJson } from "./api.js";
import { AsyncView } from "./async-view.js";
import { h, renderDisclosureButton } from "./dom.js";
import { formatCount, formatPercent } from "./format.js";
import { renderHighlightedText } from "./post-text.js";

const countDistinctWords = (cleanedText) => new Set(cleanedText.match(/\S+/g)).size;
const hasNumber = (words) => words.some((word) => /^\d/.test(word));

function explainSimilarity({ similarity, cleaned_a, cleaned_b, only_a, only_b, near_duplicates }) {
  const unsharedCount = only_a.length + only_b.length;
  const isTruncated = `${cleaned_a}${cleaned_b}`.includes("\t");
  const sharedRatio = 1 - unsharedCount / (countDistinctWords(cleaned_a) + countDistinctWords(cleaned_b));
  const isPenalised = !isTruncated && similarity < sharedRatio - 0.1;
  return [
    unsharedCount ? `${formatCount(only_a.length, "word")} only in the first text, ${only_b.length} only in the second.` : "The words are the same.",
    isTruncated && "A text that is cut off is compared with the start of the other.",
    isPenalised && !near_duplicates && (hasNumber(only_a) && hasNumber(only_b)
      ? "Each has a number that the other lacks, which counts heavily in a short text."
      : "The shared words are in another order, or are only a common ending."),
    "Links, mentions, emoji, case and diacritics do not count.",
  ].filter(Boolean).join(" ");
}

function renderVerdict(comparison, mismatchNote) {
  const { near_duplicates, similarity, threshold } = comparison;
  return h("p", { class: "verdict" },
    h("strong", {}, near_duplicates ? "Near-duplicates" : "Not near-duplicates"),
    `: ${formatPercent(similarity)} alike, and this index needs ${formatPercent(threshold)}. ${explainSimilarity(comparison)}`,
    !near_duplicates && mismatchNote && ` ${mismatchNote}`);
}

/** Returns a button and the panel that it opens, or an empty array if there is nothing to compare.
 * `mismatchNote` is added to the verdict if the texts are not near-duplicates. */
export function renderComparison(a, b, headings, mismatchNote) {
  const view = new AsyncView(h("div", { class: "comparison" }));
  const renderResult = (comparison) => [
    [comparison.spans_a, comparison.spans_b].map((spans, index) => h("div", {}, h("h4", {}, headings[index]), renderHighlightedText(spans))),
    renderVerdict(comparison, mismatchNote),
    h("p", { class: "muted measures" },
      `${formatCount(comparison.levenshtein, "character edit")} · ${formatCount(comparison.hamming, "SimHash bit")} apart`),
  ];
  // The query is constant, so only the first click sends a request.
  const loadResult = () => view.load("compare", (signal) => postJson("compare", { a, b }, signal).then(renderResult));
  return a && b && a !== b ? [renderDisclosureButton("Compare", view.element, loadResult), view.element] : [];
}
