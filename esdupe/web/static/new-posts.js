// Polls for new posts and shows a refresh button: the results never change without a user action.
// The same poll detects an outage and its end.

import { getJson, isRetryable } from "./api.js";
import { retryFailedViews } from "./async-view.js";
import { getById, renderButton, setChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { refreshPage } from "./state.js";

const POLL_INTERVAL_MILLISECONDS = 3000;
const SLOW_RESPONSE_MILLISECONDS = 4000;
const SLOW_RESPONSE_MESSAGE = "The search server is not responding. Still waiting; what you see may be out of date.";

const outageBanner = getById("outage");
const refreshButton = renderButton("", () => {
  getById("scroller").focus({ preventScroll: true }); // the button is about to be hidden
  refreshPage();
}, { class: "primary", title: "Refresh (r)", hidden: "" });
let currentQuery;

setChildren(getById("new-posts"), refreshButton);

/** Hides the button, and from now on counts the new posts of `query`: a filter and its `mark`. */
export function resetNewPostCount(query) {
  currentQuery = query;
  refreshButton.hidden = true;
}

export function showOutage(message) {
  outageBanner.hidden = false;
  if (outageBanner.textContent !== message) outageBanner.textContent = message;
}

export function pollNewPosts() {
  setTimeout(async () => {
    if (!document.hidden) await updateNewPostCount();
    pollNewPosts();
  }, POLL_INTERVAL_MILLISECONDS);
}

async function updateNewPostCount() {
  const query = currentQuery;
  // A slow request is not aborted: it would go on in the server, and each further poll would add another.
  const slowTimer = setTimeout(() => outageBanner.hidden && showOutage(SLOW_RESPONSE_MESSAGE), SLOW_RESPONSE_MILLISECONDS);
  try {
    const { count } = await (query ? getJson("new-posts", query) : getJson("mark"));
    if (query && query === currentQuery) {
      refreshButton.hidden = !count;
      refreshButton.textContent = formatCount(count, "new post");
    }
    outageBanner.hidden = true;
    retryFailedViews();
  } catch (error) {
    showOutage(`${error.message} ${isRetryable(error) ? "Trying again; what you see may be out of date." : ""}`);
  } finally {
    clearTimeout(slowTimer);
  }
}
