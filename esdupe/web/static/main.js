// The entry point: renders the page from the state in the URL fragment.

import { getJson } from "./api.js";
import { AsyncView } from "./async-view.js";
import { loadClusterPanel, updateClusterPanel } from "./cluster.js";
import { getById, h, setChildrenKeepingFocus } from "./dom.js";
import { pollExportJobs } from "./exports.js";
import { loadFacets } from "./facets.js";
import { updateFilters } from "./filters.js";
import { registerShortcuts } from "./keyboard.js";
import { getNetworkOptions, loadNetwork } from "./network.js";
import { pollNewPosts } from "./new-posts.js";
import { explainNoPosts } from "./no-results.js";
import { loadPostList, renderClusterLink, renderPost } from "./posts.js";
import { getRankingOptions, loadRanking } from "./ranking.js";
import { showSignOutButton } from "./session.js";
import { loadSimilarPosts, updateSimilarForm } from "./similar.js";
import { takeSnapshot } from "./snapshot.js";
import { NO_CLUSTER, VIEWS, buildLinkAttributes, buildSimilarQuery, getFilter, getState, getUserFilter } from "./state.js";

const resultsView = new AsyncView(getById("results"));
let indexInfo;
let previousQueryKey;
let refreshCount = 0; // part of every view's query, so that a refresh reloads them all
let isSnapshotPending = false;
let shouldRevealSelectedRow = false;

function updatePage() {
  const state = getState();
  document.title = [state.q, VIEWS[state.view].label, indexInfo.index, "esdupe"].filter(Boolean).join(" · ");
  updateTabs(state);
  updateFilters(state, indexInfo);
  updateSimilarForm(state, indexInfo);
  updateClusterPanel(state);
  updateResults(state);
  if (!isSnapshotPending) loadSidePanels();
  highlightSelectedRow();
}

function updateTabs(state) {
  const renderTab = ([view, { label }]) =>
    h("a", { ...buildLinkAttributes({ ...NO_CLUSTER, view }), "data-key": view, "aria-current": view === state.view && "page" }, label);
  const views = Object.entries(VIEWS).filter(([view, { by }]) => by !== "image" || indexInfo.fields.image || view === state.view);
  setChildrenKeepingFocus(getById("tabs"), views.map(renderTab));
}

function loadSidePanels() {
  loadFacets(getState(), indexInfo, refreshCount);
  loadClusterPanel(getState(), indexInfo, refreshCount);
}

function updateResults(state) {
  const getOptions = { similar: buildSimilarQuery, network: getNetworkOptions }[state.view] ?? getRankingOptions;
  const query = [state.view, getUserFilter(state), getOptions(state), state.order];
  resultsView.load([query, state.size, state.hits, refreshCount], async (signal) => {
    isSnapshotPending = true;
    await takeSnapshot(state, signal).finally(() => {
      if (signal.aborted) return;
      isSnapshotPending = false;
      loadSidePanels();
    });
    return loadResults(state, signal);
  });
  // A refresh and a longer list keep the scroll position.
  const queryKey = JSON.stringify(query);
  if (queryKey === previousQueryKey) return;
  previousQueryKey = queryKey;
  getById("scroller").scrollTop = 0;
  shouldRevealSelectedRow = true;
}

function loadResults(state, signal) {
  if (state.view === "similar") return loadSimilarPosts(state, indexInfo, signal);
  if (state.view === "network") return loadNetwork(state, indexInfo, signal);
  if (state.view !== "posts") return loadRanking(state, indexInfo, signal);
  return loadPostList(getFilter(state), {
    orderName: "order",
    renderHeading: (countLabel) => countLabel,
    renderItem: (post) => renderPost(post, { actions: renderClusterLink(post) }),
    renderEmpty: () => explainNoPosts(state, signal),
  }, signal);
}

function highlightSelectedRow() {
  const { cluster } = getState();
  for (const row of document.querySelectorAll(".row, .story-cluster")) row.ariaCurrent = row.dataset.cluster === cluster ? "true" : null;
}

function handleNewResults() {
  highlightSelectedRow();
  if (shouldRevealSelectedRow) document.querySelector(".row[aria-current]")?.scrollIntoView({ block: "nearest" });
  if (resultsView.element.ariaBusy === "false") shouldRevealSelectedRow = false;
}

resultsView.load("start", async (signal) => {
  [indexInfo] = await Promise.all([getJson("about", {}, signal), showSignOutButton(signal)]);
  getById("index-name").textContent = indexInfo.index;
  addEventListener("hashchange", updatePage);
  addEventListener("refresh", () => {
    refreshCount += 1;
    updatePage();
  });
  updatePage();
});
new MutationObserver(handleNewResults).observe(resultsView.element, { childList: true });
pollNewPosts();
registerShortcuts();
pollExportJobs();
