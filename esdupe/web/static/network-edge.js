// The dialog with the posts behind one edge.

import { getJson } from "./api.js";
import { AsyncView } from "./async-view.js";
import { h, renderMessage, setChildren } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { renderPost } from "./posts.js";
import { getState, updateState } from "./state.js";
import { renderThumbnail } from "./thumbnail.js";

const title = h("h2", { id: "edge-title" });
const postsView = new AsyncView(h("div"));
const dialog = h("dialog", { id: "edge", "aria-labelledby": "edge-title", onclose: handleClose },
  h("form", { method: "dialog", class: "heading" }, title, h("button", {}, "Close")),
  postsView.element);
document.body.append(dialog);

/** Shows the posts of `[source, target]` under the API parameters `query`, or closes the dialog. */
export function updateEdgeDialog([source, target], query, indexInfo) {
  if (!source || !target) return dialog.close();
  setChildren(title, h("bdi", {}, source), " and ", h("bdi", {}, target));
  postsView.load([source, target, query], async (signal) =>
    renderEdgePosts(await getJson("edge-posts", { ...query, source, target }, signal), query.by, indexInfo));
  if (!dialog.open) dialog.showModal();
}

function handleClose() {
  if (dialog.open) return; // it has been reopened before this event
  postsView.clear();
  if (getState().edge.length) updateState({ edge: [] });
}

function renderEdgePosts({ weight, post_pairs, post_count, objects }, by, indexInfo) {
  if (!weight) return renderMessage("These accounts have posted nothing together", "Check the filters and the time window.");
  const listedCount = objects.reduce((sum, { posts }) => sum + posts.length, 0);
  const renderObject = ({ object, posts }, index) => h("section", {},
    h("h3", {}, by === "link" ? object : `${by === "image" ? "Picture" : "Text"} ${index + 1}`),
    renderThumbnail({ sample: posts[0], cluster: posts[0].image_clusters.includes(object) ? object : posts[0].image_clusters[0] }, by, indexInfo),
    h("ol", { class: "posts" }, posts.map((post, position) => renderPost(post, { badges: position > 0 && renderDelay(posts[position - 1], post) }))));
  return [
    h("p", { class: "muted" },
      `${formatCount(weight, "object")} and ${formatCount(post_pairs, "pair")} of posts. `,
      listedCount < post_count && `These are the first ${formatNumber(listedCount)} of ${formatCount(post_count, "post")}. `,
      "Timing is evidence, not proof."),
    objects.map(renderObject),
  ];
}

function renderDelay(previous, post) {
  const seconds = Math.round((Date.parse(post.time) - Date.parse(previous.time)) / 1000);
  return h("span", { class: "badge", title: "After the previous post" }, `+${formatNumber(seconds)} s`);
}
