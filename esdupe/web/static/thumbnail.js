// The thumbnail of an image cluster, served by esdupe. Without thumbnails, only the post's text is shown.

import { encodeQuery } from "./api.js";
import { h } from "./dom.js";

export function renderThumbnail({ sample, members = [], ...row }, by, indexInfo) {
  const cluster = members.find((member) => sample.image_clusters.includes(member)) ?? row.cluster; // in a merged row
  const src = `api/thumbnail?${encodeQuery({ post: sample.id, cluster })}`;
  const onerror = (event) => event.target.replaceWith(h("span", { class: "thumbnail missing" }, "No preview"));
  return by === "image" && indexInfo.thumbnails && h("img", { class: "thumbnail", src, alt: "The shared picture", loading: "lazy", onerror });
}
