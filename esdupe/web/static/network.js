// The view of accounts that post together: its controls, the drawing, and the lists of groups and edges.

import { encodeQuery, getJson } from "./api.js";
import { getById, h, renderButton, renderMessage, setChildren, setChildrenKeepingFocus } from "./dom.js";
import { formatCount, formatNumber, truncateText } from "./format.js";
import { updateEdgeDialog } from "./network-edge.js";
import { getColorClass, renderGraph } from "./network-graph.js";
import { explainNoPosts } from "./no-results.js";
import { buildLinkAttributes, getFilter, getState, updateState } from "./state.js";
import { formatTimeRange, renderChart, renderSparkline } from "./timeline.js";

const MAX_EDGES = 5000;
const PAGE_SIZE = 25;
const MAX_ROW_ACCOUNTS = 6;
const MAX_ROW_OBJECTS = 2;
const MAX_TEXT_LENGTH = 300;
const MAX_GRAPH_WIDTH = 1100;
const OBJECT_LABELS = { cluster: "text", link: "link", image: "picture" };
const WINDOW_LABELS = { "10s": "10 seconds", "30s": "30 seconds", "60s": "1 minute", "5m": "5 minutes", "1h": "1 hour", "1d": "1 day" };
const FILE_FORMATS = ["GraphML", "GEXF", "CSV"];
const NO_SELECTION = { group: "", edge: [] };

let loaded; // the network that is shown, its API parameters, and the element for its groups
let shownGroupId;
let selectedAccount;

export const getNetworkOptions = ({ object, window, min_weight, min_words, reposts, max_accounts }) =>
  ({ by: object, time_window: window, min_weight, min_words, reposts, max_accounts });

export async function loadNetwork(state, indexInfo, signal) {
  const query = { ...getFilter(state), ...getNetworkOptions(state) };
  const controls = renderControls(state, indexInfo);
  loaded = undefined;
  let network;
  try {
    network = await getJson("coordination", { ...query, size: MAX_EDGES }, signal);
  } catch (error) {
    if (error.status !== 400) throw error;
    // The controls stay, because they are how the user gets below a limit.
    return [controls, Object.assign(renderMessage("This could not be loaded", error.message), { role: "alert" })];
  }
  if (signal.aborted) return null;
  if (!network.total) return [controls, await explainNoPosts(state, signal)];
  loaded = { network, query, indexInfo, element: h("div", { class: "network" }) };
  shownGroupId = undefined;
  updateSelection();
  return [
    h("div", { class: "heading" }, h("p", { class: "summary" }, renderSummary(network)), network.edge_count > 0 && renderDownloads(query)),
    controls,
    h("p", { class: "note" }, "Timing is evidence, not proof. Newsrooms, offices and scheduling tools also post together: read the posts before you name an account."),
    network.corrections_unreadable && h("p", { class: "note" }, "Mutes and merges are not applied, because this server may not read them."),
    renderExcluded(network, query),
    loaded.element,
  ];
}

addEventListener("hashchange", updateSelection);

function updateSelection() {
  const state = getState();
  const isShown = state.view === "network" && loaded;
  if (isShown && state.group !== shownGroupId) {
    const previousGroupId = shownGroupId;
    shownGroupId = state.group;
    renderGroups();
    if (previousGroupId !== undefined) loaded.element.querySelector(`[data-key="${state.group ? "all-groups" : CSS.escape(`group-${previousGroupId}`)}"]`)?.focus();
  }
  updateEdgeDialog(isShown ? state.edge : [], loaded?.query, loaded?.indexInfo);
}

function renderSummary({ total, account_count, edge_count, group_count }) {
  const counts = `: ${formatCount(account_count, "account")}, ${formatCount(edge_count, "edge")} and ${formatCount(group_count, "group")}`;
  return [h("strong", {}, formatCount(total, "post")), edge_count > 0 && counts];
}

function renderDownloads(query) {
  return h("nav", { class: "downloads", "aria-label": "Download the network" }, h("span", { class: "muted" }, "Download"),
    FILE_FORMATS.map((name) => h("a", { href: `api/network-file?${encodeQuery({ ...query, format: name.toLowerCase() })}` }, name)));
}

function renderControls(state, { fields }) {
  const buildAttributes = (name, getValue) =>
    ({ name, "data-key": name, onchange: ({ target }) => target.reportValidity() && updateState({ ...NO_SELECTION, [name]: getValue(target) }) });
  const renderSelect = (name, labels) => h("select", buildAttributes(name, (select) => select.value),
    Object.entries({ ...labels, [state[name]]: labels[state[name]] ?? state[name] }).map(([value, label]) =>
      h("option", { value, selected: value === state[name] && "" }, label)));
  const renderNumber = (name, min, max) =>
    h("input", { ...buildAttributes(name, (input) => input.value && String(input.valueAsNumber)), type: "number", min, max, value: state[name] });
  const { image, ...labelsWithoutImage } = OBJECT_LABELS;
  return h("div", { class: "minimums network-controls" },
    h("label", {}, "Same ", renderSelect("object", fields.image ? OBJECT_LABELS : labelsWithoutImage)),
    h("label", {}, "Within ", renderSelect("window", WINDOW_LABELS)),
    h("label", { title: "The number of different texts, links or pictures that two accounts posted together" }, "Objects, at least ", renderNumber("min_weight", "1")),
    state.object === "cluster" && h("label", {}, "Minimum words ", renderNumber("min_words", "1", "100")),
    h("label", { title: "An object that more accounts post within the time window does not count" }, "Viral above ", renderNumber("max_accounts", "2", "10000")),
    h("label", {}, h("input", { ...buildAttributes("reposts", (input) => (input.checked ? "true" : "")), type: "checkbox", checked: Boolean(state.reposts) && "" }), " Count reposts"));
}

function renderExcluded({ excluded, viral }, query) {
  const reasons = {
    unenriched: "not enriched", no_object: `without a ${OBJECT_LABELS[query.by]}`, no_time: "without a time",
    date_only: "without a time of day", no_author: "without an author", too_short: "too short", reposts: "reposted", muted: "muted", viral: "viral",
  };
  const phrases = Object.entries(excluded).filter(([, count]) => count).map(([name, count]) => `${formatNumber(count)} ${reasons[name]}`);
  return phrases.length > 0 && h("div", { class: "excluded" },
    h("p", {}, `Posts left out: ${phrases.join(", ")}.`),
    viral.length > 0 && h("details", {}, h("summary", {}, "Viral objects"), renderObjects(viral, query.by)));
}

function renderGroups() {
  const { network, query, element } = loaded;
  if (!network.edge_count) {
    return setChildren(element, renderMessage("No accounts post together", "Try a longer time window, or fewer objects."));
  }
  const group = network.groups.find(({ id }) => String(id) === shownGroupId);
  if (!group?.accounts.includes(selectedAccount)) selectedAccount = undefined;
  const graph = renderGraph(group ? [group] : network.groups, network.edges, {
    width: Math.min(MAX_GRAPH_WIDTH, getById("scroller").clientWidth - 32),
    selectedAccount,
    onAccount: selectAccount,
    onEdge: ({ source, target }) => updateState({ edge: [source, target] }),
  });
  if (group) return setChildrenKeepingFocus(element, renderGroup(group, graph));
  const renderRow = (item) => renderGroupRow(item, query.by);
  setChildren(element, graph, renderPagedList(network.groups, network.group_count, "groups", renderRow));
}

function selectAccount(group, account) {
  selectedAccount = account;
  String(group.id) === shownGroupId ? renderGroups() : updateState({ group: String(group.id) });
}

const formatGroupCounts = (group) =>
  [[group.accounts.length, "account"], [group.edge_count, "edge"], [group.object_count, "object"], [group.post_count, "post"]]
    .map(([count, noun]) => formatCount(count, noun)).join(" · ");

const formatObject = ({ object, text }, by) => truncateText(by === "link" ? object : text || object, MAX_TEXT_LENGTH);

function renderGroupRow(group, by) {
  const hiddenCount = group.accounts.length - MAX_ROW_ACCOUNTS;
  return h("a", { class: `group-row ${getColorClass(group)}`, "data-key": `group-${group.id}`, ...buildLinkAttributes({ group: String(group.id) }) },
    h("span", { class: "content" },
      h("span", { class: "group-name" }, h("strong", {}, `Group ${group.id}`), " ", h("span", { class: "muted" }, formatGroupCounts(group))),
      group.objects.slice(0, MAX_ROW_OBJECTS).map((item) => h("span", { class: "sample", dir: "auto" }, formatObject(item, by))),
      h("span", { class: "first-seen" },
        group.accounts.slice(0, MAX_ROW_ACCOUNTS).map((account, index) => [index > 0 && ", ", h("bdi", {}, account)]),
        hiddenCount > 0 && ` and ${formatNumber(hiddenCount)} more`)),
    group.timeline && h("span", { class: "timeline", title: formatTimeRange(group.timeline).join(" – ") }, renderSparkline(group.timeline)));
}

function renderGroup(group, graph) {
  const { network, query } = loaded;
  const listedEdges = network.edges.filter((edge) => edge.group === group.id);
  const edges = listedEdges.filter(({ source, target }) => !selectedAccount || [source, target].includes(selectedAccount));
  const onchange = ({ target }) => selectAccount(group, group.accounts[target.selectedIndex - 1]);
  return [
    h("div", { class: "heading" },
      h("h2", {}, `Group ${group.id} `, h("span", { class: "muted" }, formatGroupCounts(group))),
      h("a", { "data-key": "all-groups", ...buildLinkAttributes(NO_SELECTION) }, "All groups")),
    graph,
    h("div", { class: "group-details" },
      h("section", {},
        h("div", { class: "section-heading" },
          h("h3", {}, "Edges"),
          h("select", { "aria-label": "Account", "data-key": "account", onchange },
            h("option", {}, "All accounts"),
            group.accounts.map((account) => h("option", { selected: account === selectedAccount && "" }, account)))),
        listedEdges.length < group.edge_count &&
          h("p", { class: "muted" }, `Only the network's ${formatNumber(MAX_EDGES)} strongest edges are loaded. Narrow the filters to see the others.`),
        renderPagedList(edges, edges.length, "edges", renderEdgeRow)),
      group.timeline && h("section", {},
        h("div", { class: "section-heading" }, h("h3", {}, "Posted together")),
        renderChart(group.timeline, (since, until) => updateState({ ...NO_SELECTION, since, until })),
        renderObjects(group.objects, query.by))),
  ];
}

function renderEdgeRow({ source, target, weight, post_pairs }) {
  return h("a", { class: "edge-row", ...buildLinkAttributes({ edge: [source, target] }) },
    h("span", {}, h("bdi", {}, source), " – ", h("bdi", {}, target)),
    h("span", { class: "muted" }, `${formatCount(weight, "object")}, ${formatCount(post_pairs, "pair")}`));
}

function renderObjects(objects, by) {
  return h("ul", { class: "objects" }, objects.map((item) => h("li", {},
    h("span", { class: "sample", dir: "auto" }, formatObject(item, by)),
    h("span", { class: "meta" },
      `${formatCount(item.account_count, "account")} · ${formatCount(item.post_count, "post")}`,
      by === "cluster" && h("a", buildLinkAttributes({ cluster: item.object, variant: "" }), "Cluster")))));
}

/** Renders a page of `items` at a time. `total` also counts those that were not loaded. */
function renderPagedList(items, total, noun, renderItem) {
  const list = h("ol", { "aria-label": noun });
  const status = h("span", { class: "muted", role: "status" });
  const appendPage = () => {
    const rows = items.slice(list.children.length, list.children.length + PAGE_SIZE).map(renderItem);
    list.append(...rows.map((row) => h("li", {}, row)));
    moreButton.hidden = list.children.length === items.length;
    status.textContent = list.children.length < total ? `${formatNumber(list.children.length)} of ${formatNumber(total)}` : "";
    return rows[0];
  };
  const moreButton = renderButton(`More ${noun}`, () => appendPage().focus({ preventScroll: true }));
  appendPage();
  return [list, h("div", { class: "list-footer" }, moreButton, status)];
}
