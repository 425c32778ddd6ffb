// The message for a filter that matches nothing. It finds out which conditions are the cause.

import { getJson } from "./api.js";
import { h, renderMessage } from "./dom.js";
import { NO_FILTERS, describeFilters } from "./filters.js";
import { formatCount } from "./format.js";
import { buildLinkAttributes, getFilter } from "./state.js";

const MAX_TESTED_FILTERS = 6;
const OPERATOR_PATTERN = /\b(OR|AND|NOT)\b|\w:\w|\*/;

/** Renders a link for each filter without which `countPosts(filter)` finds posts. */
export async function suggestRemovals(state, countPosts) {
  const renderSuggestion = async ({ label, removal }) => {
    const count = await countPosts({ ...getFilter(state), ...removal });
    // Without a time range, Growth would count only one day of these posts.
    const isGrowthPeriod = state.rank === "growth" && "since" in removal;
    return count > 0 && h("a", buildLinkAttributes({ ...removal, ...(isGrowthPeriod && { rank: "posts" }) }), `Remove ${label}: ${formatCount(count, "post")}`);
  };
  return (await Promise.all(describeFilters(state).slice(0, MAX_TESTED_FILTERS).map(renderSuggestion))).filter(Boolean);
}

export async function explainNoPosts(state, signal) {
  const countPosts = async (filter) => (await getJson("posts", { ...filter, size: 1 }, signal)).total;
  if (!(await countPosts({}))) return renderMessage("This index has no posts");
  if (!describeFilters(state).length) return renderMessage("No posts in this period", "Growth needs posts that have a time.");
  const suggestions = await suggestRemovals(state, countPosts);
  return renderMessage("No posts match",
    !state.syntax && OPERATOR_PATTERN.test(state.q) && "Operators is off, so the search is read as plain words.",
    ...suggestions,
    !suggestions.length && h("a", buildLinkAttributes(NO_FILTERS), "Remove all filters"));
}
