// The clusters of a story, below its row in the ranking and in its panel.

import { h } from "./dom.js";
import { formatCount, formatNumber, truncateText } from "./format.js";
import { buildLinkAttributes } from "./state.js";

const MAX_SAMPLE_LENGTH = 300;

const expandedStories = new Set(); // by leading cluster, so that a refresh keeps them open

/** Returns how many clusters a ranking by story has considered, or `false` for any other ranking. */
export function renderStoryNote({ considered, complete }) {
  const count = formatCount(considered ?? 0, "text");
  return considered > 0 && h("p", { class: "story-note" },
    complete ? `Stories group similar wordings among all ${count}.` : `Stories group similar wordings among the leading ${count}.`,
    " Each counts only the wordings that it lists.");
}

/** Returns the collapsible list of a row's clusters, or `false` unless it is a story of several. */
export function renderStoryDisclosure({ clusters }) {
  if (!(clusters?.length > 1)) return false;
  const key = clusters[0].cluster;
  const ontoggle = ({ target }) => (target.open ? expandedStories.add(key) : expandedStories.delete(key));
  return h("details", { class: "story-disclosure", open: expandedStories.has(key) && "", ontoggle },
    h("summary", { "data-key": `story ${key}` }, formatCount(clusters.length, "wording")),
    renderClusterList(clusters));
}

/** Returns the section of the panel that lists a story's clusters. */
export function renderStorySection({ clusters }) {
  return [h("h3", {}, formatCount(clusters.length, "wording")), renderClusterList(clusters)];
}

function renderClusterList(clusters) {
  const renderCluster = ({ cluster, count, authors, authors_error, label, text }) => h("li", {},
    h("a", { class: "story-cluster", "data-cluster": cluster, "data-key": cluster, ...buildLinkAttributes({ cluster, variant: "" }) },
      h("span", { class: "content" },
        label && h("bdi", { class: "badge" }, label),
        h("span", { class: "sample", dir: "auto" }, truncateText(text, MAX_SAMPLE_LENGTH))),
      h("span", { class: "story-counts" },
        h("b", {}, formatCount(count, "post")),
        authors > 0 && h("span", {}, authors_error ? `~${formatNumber(authors)} authors` : formatCount(authors, "author")))));
  return h("ol", { class: "story-clusters" }, clusters.map(renderCluster));
}
