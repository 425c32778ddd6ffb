// The drawing of groups of accounts. The lists beside it offer the same actions to the keyboard.

import { createSvgElement, h } from "./dom.js";
import { formatCount, formatNumber, truncateText } from "./format.js";
import { layOutGroup, packGroups } from "./network-layout.js";

const MAX_DRAWN_ACCOUNTS = 300;
const MAX_DRAWN_GROUPS = 40;
const MAX_LABELLED_ACCOUNTS = 30;
const MAX_LABEL_LENGTH = 16;
const MAX_HEIGHT = 460;
const COLOR_COUNT = 6;

export const getColorClass = (group) => `color-${(group.id - 1) % COLOR_COUNT}`;

/** Draws `groups`. A click calls `onAccount(group, account)` or `onEdge(edge)`. */
export function renderGraph(groups, edges, { width, selectedAccount, onAccount, onEdge }) {
  const edgesByGroup = Map.groupBy(edges, (edge) => edge.group);
  const parts = selectDrawnParts(groups.slice(0, MAX_DRAWN_GROUPS), edgesByGroup);
  const accountCount = parts.reduce((sum, part) => sum + part.accounts.length, 0);
  const edgeCount = parts.reduce((sum, part) => sum + part.edges.length, 0);
  const { cells, height } = packGroups(parts.map((part) => part.accounts.length), width, MAX_HEIGHT);
  const hasLabels = accountCount <= MAX_LABELLED_ACCOUNTS && (parts.length === 1 || cells.at(-1)?.width > 150);
  const options = { hasLabels, selectedAccount, onAccount, onEdge };
  const totalEdgeCount = groups.reduce((sum, group) => sum + group.edge_count, 0);
  const summary = `${formatCount(accountCount, "account")} and ${formatCount(edgeCount, "edge")}`;
  return h("figure", { class: "graph" },
    createSvgElement("svg", { viewBox: `0 0 ${width} ${height}`, width, height, role: "img", "aria-label": `A network of ${summary}` },
      parts.map((part, index) => renderPart(part, cells[index], options))),
    h("figcaption", {},
      edgeCount < totalEdgeCount && `Showing ${summary} of ${formatNumber(totalEdgeCount)}. `,
      "A dot is an account, and a stronger line has more objects. Select a dot for its edges, or a line for its posts."));
}

/** Takes the leading accounts of each group, until the drawing is full. */
function selectDrawnParts(groups, edgesByGroup) {
  const parts = [];
  let remainingCount = MAX_DRAWN_ACCOUNTS;
  for (const group of groups) {
    const limit = groups.length > 1 ? Math.min(remainingCount, MAX_DRAWN_ACCOUNTS / 2) : remainingCount;
    const accounts = new Set(group.accounts.slice(0, limit));
    const edges = (edgesByGroup.get(group.id) ?? []).filter((edge) => accounts.has(edge.source) && accounts.has(edge.target));
    if (edges.length) parts.push({ group, accounts: [...accounts], edges });
    if (edges.length) remainingCount -= accounts.size;
  }
  return parts;
}

function renderPart({ group, accounts, edges }, cell, { hasLabels, selectedAccount, onAccount, onEdge }) {
  const margin = hasLabels ? 28 : 14;
  const radiusY = cell.height / 2 - margin;
  const radiusX = Math.min(cell.width / 2 - (hasLabels ? 56 : margin), 1.8 * radiusY);
  const points = new Map(layOutGroup(accounts, edges).map(({ x, y }, index) =>
    [accounts[index], { x: cell.x + cell.width / 2 + x * radiusX, y: cell.y + cell.height / 2 + y * radiusY }]));
  const isCrowded = edges.length > 150;
  const renderEdge = (edge) => {
    const [from, to] = [points.get(edge.source), points.get(edge.target)];
    const position = { x1: from.x, y1: from.y, x2: to.x, y2: to.y };
    const ratio = edge.weight / edges[0].weight;
    const isSelected = [edge.source, edge.target].includes(selectedAccount);
    const opacity = (isCrowded ? 0.06 + 0.4 * ratio ** 2 : 0.45 + 0.4 * ratio) * (selectedAccount ? 0.3 : 1);
    return createSvgElement("g", { class: "edge", onclick: () => onEdge(edge) },
      createSvgElement("title", {}, `${edge.source} – ${edge.target}: ${formatCount(edge.weight, "object")}`),
      !isCrowded && createSvgElement("line", { ...position, class: "hit-area" }),
      createSvgElement("line", { ...position, "stroke-width": isCrowded ? 0.7 + ratio : 1 + 2 * ratio, "stroke-opacity": isSelected ? 0.9 : opacity }));
  };
  const renderAccount = (account) => {
    const { x, y } = points.get(account);
    const isSelected = account === selectedAccount;
    return createSvgElement("g", { class: isSelected ? "account selected" : "account", onclick: () => onAccount(group, account) },
      createSvgElement("title", {}, account),
      createSvgElement("circle", { cx: x, cy: y, r: hasLabels || isSelected ? 8 : 5 }),
      (hasLabels || isSelected) && createSvgElement("text", { x, y: y + 21 }, truncateText(account, MAX_LABEL_LENGTH)));
  };
  return createSvgElement("g", { class: getColorClass(group) }, edges.toReversed().map(renderEdge), accounts.map(renderAccount));
}
