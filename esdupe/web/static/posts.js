// A single post, and a paginated list of posts.

import { getJson } from "./api.js";
import { getById, h, renderButton, renderDisclosureButton, setChildren } from "./dom.js";
import { formatCount, formatNumber, getDisplayText, renderTime, truncateText } from "./format.js";
import { renderText } from "./post-text.js";
import { buildLinkAttributes, getState, updateState } from "./state.js";

const PAGE_SIZE = 25;
const MAX_ID_LENGTH = 40;
const MAX_VALUE_LENGTH = 2000;

export function renderByline({ id, author, time }) {
  if (!author && !time) return h("bdi", {}, truncateText(id, MAX_ID_LENGTH));
  return [author && h("bdi", { class: "author" }, author), renderTime(time)];
}

export function renderClusterLink(post) {
  const attributes = { "data-cluster": post.cluster, ...buildLinkAttributes({ cluster: post.cluster, variant: "" }) };
  return post.cluster ? h("a", attributes, "Cluster") : h("span", {}, "Not enriched yet");
}

export function renderPost(post, { badges, actions, body = renderText(getDisplayText(post)), footer } = {}) {
  const fieldList = h("dl", { class: "fields" });
  const renderField = ([name, value]) =>
    [h("dt", {}, name), h("dd", {}, truncateText(typeof value === "string" ? value : JSON.stringify(value), MAX_VALUE_LENGTH))];
  const showFields = () => setChildren(fieldList, [["_id", post.id], ...Object.entries(post.document)].map(renderField));
  return h("li", { class: "post" },
    h("div", { class: "meta" }, badges, renderByline(post),
      h("span", { class: "actions" }, actions, renderDisclosureButton("Fields", fieldList, showFields))),
    body, footer, fieldList);
}

/** Loads the posts that match `filter`, and renders them with a heading and a control for the state's `orderName`. */
export async function loadPostList(filter, { orderName, renderHeading, renderItem, renderEmpty }, signal) {
  const order = getState()[orderName];
  const fetchPage = (cursor) => getJson("posts", { ...filter, order, size: PAGE_SIZE, cursor }, signal);
  const page = await fetchPage();
  if (!page.total) return renderEmpty();
  const heading = h("h3");
  const showTotal = (total) => setChildren(heading, renderHeading(formatCount(total, "post")));
  const onchange = () => updateState({ [orderName]: orderSelect.value });
  const orderSelect = h("select", { "aria-label": "Order", "data-key": orderName, onchange },
    h("option", { value: "oldest" }, "Oldest first"), h("option", { value: "newest" }, "Newest first"));
  orderSelect.value = order;
  return [h("div", { class: "heading" }, heading, orderSelect), renderPaginatedList(page, fetchPage, renderItem, showTotal)];
}

/** Renders a button that applies `changes` to make the list of results longer, and then focuses the first new item. */
export function renderMoreButton(label, changes) {
  const results = getById("results");
  const getItems = () => results.querySelectorAll(":scope > ol > li");
  const loadMore = () => {
    const firstNewIndex = getItems().length;
    new MutationObserver((_, observer) => {
      observer.disconnect();
      getItems()[firstNewIndex]?.querySelector("a, button").focus({ preventScroll: true });
    }).observe(results, { childList: true });
    updateState(changes);
  };
  return h("div", { class: "list-footer" }, renderButton(label, loadMore, { "data-key": "more" }));
}

function renderPaginatedList(firstPage, fetchPage, renderItem, showTotal) {
  const list = h("ol", { class: "posts" });
  const status = h("span", { class: "muted", role: "status" });
  let cursor;
  const appendPage = (page) => {
    list.append(...page.posts.map((post) => renderItem(post)));
    showTotal(page.total);
    cursor = page.cursor;
    moreButton.hidden = !cursor;
    status.textContent = cursor ? `${formatNumber(list.children.length)} of ${formatNumber(page.total)}` : "";
  };
  const moreButton = renderButton("Load more", async () => {
    const firstNewIndex = list.children.length;
    moreButton.disabled = true;
    await fetchPage(cursor).then(appendPage, (error) => (status.textContent = error.message));
    moreButton.disabled = false;
    (list.children[firstNewIndex]?.querySelector("a, button") ?? moreButton).focus({ preventScroll: true });
  });
  appendPage(firstPage);
  return [list, h("div", { class: "list-footer" }, moreButton, status)];
}
