// The text of a post, with the differing words highlighted. A long text starts collapsed.

import { h, renderButton, setChildren } from "./dom.js";
import { truncateText } from "./format.js";

const MAX_COLLAPSED_LENGTH = 420;
const CONTEXT_LENGTH = 50;
const MIN_HIDDEN_LENGTH = 120; // a text is not collapsed if that would hide fewer characters

const countCharacters = (spans) => spans.reduce((sum, span) => sum + span.text.length, 0);

export const renderText = (text) => renderHighlightedText([{ text, differs: false }]);

export function renderHighlightedText(wordSpans) {
  const spans = mergeDifferingSpans(wordSpans);
  if (!countCharacters(spans)) return h("p", { class: "muted" }, "No text");
  const paragraph = h("p", { class: "text", dir: "auto" });
  const collapsedSpans = collapseSpans(spans);
  const hiddenLength = countCharacters(spans) - countCharacters(collapsedSpans);
  if (hiddenLength < MIN_HIDDEN_LENGTH) return setChildren(paragraph, spans.map(renderSpan));

  let isExpanded = false;
  const updateParagraph = () => {
    setChildren(paragraph, (isExpanded ? spans : collapsedSpans).map(renderSpan)).classList.toggle("collapsed", !isExpanded);
    toggleButton.textContent = isExpanded ? "Show less" : "Show the whole text";
  };
  const toggleButton = renderButton("", () => {
    isExpanded = !isExpanded;
    updateParagraph();
  }, { class: "text-button" });
  updateParagraph();
  return [paragraph, toggleButton];
}

/** Merges differing spans that are separated only by whitespace, so that they share one highlight. */
function mergeDifferingSpans(spans) {
  const mergedSpans = [];
  for (const [index, { text, differs }] of spans.entries()) {
    const previousSpan = mergedSpans.at(-1);
    const isContinuation = previousSpan?.differs && (differs || (!text.trim() && spans[index + 1]?.differs));
    if (isContinuation) previousSpan.text += text;
    else mergedSpans.push({ text, differs });
  }
  return mergedSpans;
}

const renderSpan = ({ text, differs }) => (differs ? h("mark", {}, text) : text);

/** Shortens a text to its differing spans, wherever they are, with a few words of context around each. */
function collapseSpans(spans) {
  if (!spans.some((span) => span.differs)) {
    return [{ text: truncateText(spans.map((span) => span.text).join(""), MAX_COLLAPSED_LENGTH) }];
  }
  const collapsedSpans = [];
  let remainingLength = MAX_COLLAPSED_LENGTH;
  for (const [index, span] of spans.entries()) {
    if (remainingLength <= 0) return [...collapsedSpans, { text: " …" }];
    const text = span.differs
      ? truncateText(span.text, remainingLength)
      : shortenContext(span.text, index > 0, index < spans.length - 1);
    collapsedSpans.push({ text, differs: span.differs });
    remainingLength -= text.length;
  }
  return collapsedSpans;
}

function shortenContext(text, keepStart, keepEnd) {
  if (text.length <= 2.5 * CONTEXT_LENGTH) return text;
  const start = text.slice(0, CONTEXT_LENGTH).replace(/\s\S*$/, "");
  const end = text.slice(-CONTEXT_LENGTH).replace(/^\S*\s/, "");
  return `${keepStart ? start : ""} … ${keepEnd ? end : ""}`.toWellFormed();
}
