// The panel of the selected cluster: its timeline, first post, variants and members.

import { getJson } from "./api.js";
import { AsyncView } from "./async-view.js";
import { renderComparison } from "./comparison.js";
import { renderRowControls } from "./curation.js";
import { getById, h, renderButton, renderMessage, setChildren } from "./dom.js";
import { openExportDialog } from "./exports.js";
import { NO_FILTERS, describeFilters } from "./filters.js";
import { formatCount, formatNumber, formatPercent, getDisplayText, renderAuthorCount, renderTime } from "./format.js";
import { renderHighlightedText, renderText } from "./post-text.js";
import { loadPostList, renderByline, renderPost } from "./posts.js";
import { formatEngagement, getRankingOptions } from "./ranking.js";
import { NO_CLUSTER, buildLinkAttributes, getClusterFilter, getState, updateState } from "./state.js";
import { renderStorySection } from "./stories.js";
import { renderThumbnail } from "./thumbnail.js";
import { renderChart } from "./timeline.js";

const INITIAL_VARIANT_COUNT = 5;
const MAX_VARIANTS = 100;
const MAX_TOP_AUTHORS = 5;
const TITLES = { cluster: "Text", link: "Link", image: "Picture", story: "Story" };

const panel = getById("detail");
const title = h("h2");
const overviewView = new AsyncView(h("div"));
const membersView = new AsyncView(h("div", { id: "members", tabindex: "-1" }));
const scroller = h("div", { class: "scroller", tabindex: "-1" }, overviewView.element, membersView.element);
let renderedState = NO_CLUSTER;

setChildren(panel,
  h("div", { class: "toolbar" }, title,
    renderButton("Export posts", () => openExportDialog(getClusterFilter(getState()))),
    renderButton("Close", () => updateState(NO_CLUSTER), { title: "Esc" })),
  scroller);

const findRow = (cluster) => document.querySelector(`#results [data-cluster="${CSS.escape(cluster)}"]`);

export function updateClusterPanel(state) {
  const previousState = renderedState;
  renderedState = state;
  panel.hidden = !state.cluster;
  const isSameCluster = state.cluster === previousState.cluster;
  if (!isSameCluster) {
    overviewView.clear();
    membersView.clear();
    // On a narrow screen the panel covers the list, so the focus must move into the panel.
    if (!state.cluster) (findRow(previousState.cluster) ?? getById("scroller")).focus();
    else if (!getById("results").checkVisibility({ visibilityProperty: true })) scroller.focus();
    else if (document.activeElement.dataset.cluster) document.activeElement.scrollIntoView({ block: "nearest" });
  }
  if (!state.cluster) return;

  const { by } = getClusterFilter(state);
  setChildren(title, TITLES[by], by !== "link" && by !== "story" && h("code", { title: "The cluster's id" }, state.cluster));
  if (state.variant && isSameCluster && state.variant !== previousState.variant) scrollToMembers();
}

export function loadClusterPanel(state, indexInfo, refreshCount) {
  if (!state.cluster) return;
  const clusterFilter = getClusterFilter({ ...state, variant: "" });
  const { engagement } = getRankingOptions(state);
  overviewView.load([clusterFilter, engagement, refreshCount], (signal) =>
    loadOverview(clusterFilter, engagement, indexInfo, signal).catch((error) => explainNotFound(error, clusterFilter, signal)));
  membersView.load([getClusterFilter(state), state.member_order, refreshCount], (signal) => loadMembers(state, signal));
}

function scrollToMembers() {
  membersView.element.scrollIntoView();
  membersView.element.focus({ preventScroll: true });
}

async function loadOverview(clusterFilter, engagement, indexInfo, signal) {
  const { cluster: id, ...parameters } = clusterFilter;
  const field = indexInfo.fields.author;
  const [cluster, [authorFacet]] = await Promise.all([
    getJson("cluster", { ...parameters, id, engagement, variants: MAX_VARIANTS }, signal),
    indexInfo.facet_fields.includes(field) ? getJson("facets", { ...clusterFilter, field, size: MAX_TOP_AUTHORS }, signal) : [],
  ]);
  const topAuthors = authorFacet?.values.filter(({ count }) => count > 1) ?? [];
  return renderOverview(cluster, topAuthors, clusterFilter, indexInfo);
}

async function explainNotFound(error, { cluster, by }, signal) {
  if (error.status !== 404) throw error;
  const { total } = await getJson("posts", { cluster, by, size: 1 }, signal);
  if (!total) return renderMessage("This cluster no longer exists", "Its posts were deleted, or have joined another cluster.");
  const link = h("a", buildLinkAttributes({ ...NO_FILTERS, rank: "posts" }), `Show all its ${formatCount(total, "post")}`);
  return renderMessage("No post of this cluster matches the filters", link);
}

function loadMembers(state, signal) {
  const showAllLink = h("a", buildLinkAttributes({ variant: "" }), "Show all");
  return loadPostList(getClusterFilter(state), {
    orderName: "member_order",
    renderHeading: (countLabel) => (state.variant ? [`${countLabel} of one variant `, showAllLink] : countLabel),
    renderItem: renderPost,
    renderEmpty: () => Boolean(state.variant) && renderMessage("No post of this variant matches the filters", showAllLink),
  }, signal);
}

function renderFirstPosts({ origin, first, text }) {
  const renderSection = (heading, className, post) => [
    h("h3", {}, heading),
    h("ol", { class: `posts ${className}` }, renderPost(post, getDisplayText(post) === text ? { body: renderSameTextNote() } : {})),
  ];
  return [
    renderSection("Started by", "first-post", origin ?? first),
    origin && origin.id !== first.id && renderSection("First matching post", "first-match", first),
  ];
}

function renderOverview({ summary, variants, other_posts, muted }, topAuthors, clusterFilter, indexInfo) {
  const { by } = clusterFilter;
  const isFiltered = describeFilters(clusterFilter).length > 0;
  const renderStat = (name, value) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value));
  const renderTopAuthor = ({ value, count }) => h("span", {}, h("bdi", {}, value), " ", h("b", {}, `${formatNumber(count)}×`));
  const similarLink = buildLinkAttributes({ ...NO_CLUSTER, view: "similar", text: summary.text });
  const postsLabel = clusterFilter.since || clusterFilter.until ? "Posts in period" : isFiltered ? "Matching posts" : "Posts";
  return [
    h("div", { class: "cluster-header" },
      renderThumbnail(summary, by, indexInfo),
      by === "link" && h("p", { class: "link" }, h("a", { href: `https://${summary.cluster}`, target: "_blank", rel: "noreferrer" }, summary.cluster)),
      renderText(summary.text),
      summary.text && h("a", { class: "text-button", ...similarLink }, "Find similar posts")),
    renderRowControls({ summary, muted }, by),
    h("dl", { class: "stats" },
      renderStat(postsLabel, renderButton([formatNumber(summary.count), " ↓"], scrollToMembers, { class: "text-button", title: "Go to the posts" })),
      renderStat("Authors", indexInfo.fields.author && renderAuthorCount(summary)),
      renderStat("Engagement", summary.engagement !== null && formatEngagement(summary)),
      renderStat("Variants", `${formatNumber(variants.length)}${variants.length === MAX_VARIANTS && other_posts ? "+" : ""}`),
      renderStat(isFiltered ? "First and last match" : "First and last seen", summary.first_time && [renderTime(summary.first_time), " – ", renderTime(summary.last_time)]),
      topAuthors.length > 0 && h("div", { class: "top-authors" },
        h("dt", {}, "Posted it most often"),
        h("dd", {}, topAuthors.map(renderTopAuthor)))),
    summary.timeline && renderChart(summary.timeline, (since, until) => updateState({ since, until })),
    summary.first_time && renderFirstPosts(summary),
    summary.clusters ? renderStorySection(summary)
      : variants.length > 1 && renderVariants(variants, other_posts, summary.text, describeMembership(summary, by)),
  ];
}

/** Says why a variant that is not a near-duplicate of the row's text is in the row. */
function describeMembership({ members }, by) {
  if (by !== "cluster") return `It is in this row because it has the same ${TITLES[by].toLowerCase()}.`;
  return `It is in this row because it matches another variant${members.length ? ", or was merged into it" : ""}.`;
}

const renderSameTextNote = () => h("p", { class: "text muted" }, "The text at the top");

function renderVariants(variants, otherPostCount, clusterText, mismatchNote) {
  const renderVariant = ({ variant, count, similarity, spans, post }, index) => {
    const [compareButton, comparisonPanel] = renderComparison(clusterText, getDisplayText(post), ["The text at the top", "This variant"], mismatchNote);
    return h("li", { class: "post", hidden: index >= INITIAL_VARIANT_COUNT && "" },
      h("div", { class: "meta" },
        h("a", { class: "badge", title: "List these posts", ...buildLinkAttributes({ variant }) }, formatCount(count, "post")),
        h("span", { title: "Similarity to the text at the top" }, `${formatPercent(similarity)} alike`),
        renderByline(post),
        h("span", { class: "actions" }, compareButton)),
      getDisplayText(post) === clusterText ? renderSameTextNote() : renderHighlightedText(spans),
      comparisonPanel);
  };
  const list = h("ol", { class: "posts variants" }, variants.map(renderVariant));
  const moreButton = renderButton(`Show ${formatCount(variants.length - INITIAL_VARIANT_COUNT, "more variant")}`, () => {
    for (const item of list.children) item.hidden = false;
    list.children[INITIAL_VARIANT_COUNT].querySelector("a").focus({ preventScroll: true });
    moreButton.remove();
  });
  return [
    h("div", { class: "heading" },
      h("h3", {}, variants.length === MAX_VARIANTS ? `The ${MAX_VARIANTS} commonest variants` : formatCount(variants.length, "variant")),
      h("span", { class: "muted" }, h("mark", {}, "Marked"), " words and links are not in the text at the top")),
    list,
    h("div", { class: "list-footer" },
      variants.length > INITIAL_VARIANT_COUNT && moreButton,
      otherPostCount > 0 && h("span", { class: "muted" }, `and ${formatCount(otherPostCount, "other post")}`)),
  ];
}
