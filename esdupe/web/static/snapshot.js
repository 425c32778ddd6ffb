// Fixes the posts that the page counts. Each part sends its own requests, at its own time: without a snapshot,
// a new post or a range such as "Last hour" would give each part other numbers.

import { getJson } from "./api.js";
import { resetNewPostCount } from "./new-posts.js";
import { VIEWS, getUserFilter, setSnapshot } from "./state.js";

export async function takeSnapshot(state, signal) {
  setSnapshot({});
  resetNewPostCount();
  const filter = getUserFilter(state);
  const { mark, since, until } = await getJson("mark", filter, signal);
  const isGrowth = state.rank === "growth" && VIEWS[state.view].noun;
  const period = isGrowth ? await fetchGrowthPeriod({ ...filter, since, until, as_of: mark }, signal) : { since, until };
  setSnapshot({ as_of: mark, ...period });
  resetNewPostCount({ ...filter, mark });
}

/** The period does not depend on the facets, so that a value's count is what selecting it lists. */
async function fetchGrowthPeriod(filter, signal) {
  const { since, until } = await getJson("most-shared", { ...filter, facet: [], rank: "growth", size: 1 }, signal);
  return { since, until };
}
