// An analyst's corrections: muting, labelling and merging rows, undoing each, and listing them.

import { getJson, sendRequest } from "./api.js";
import { AsyncView } from "./async-view.js";
import { getById, h, renderButton, renderMessage, setChildren } from "./dom.js";
import { openFormDialog } from "./form-dialog.js";
import { formatCount, formatNumber, truncateText } from "./format.js";
import { NO_CLUSTER, getFilter, getState, refreshPage, updateState } from "./state.js";

const MAX_LABEL_LENGTH = 200;
const MAX_TEXT_LENGTH = 300;
const MERGE_CANDIDATE_COUNT = 50;
const SEARCH_DELAY_MILLISECONDS = 300;
const NOUNS = { cluster: "Text", key: "Exact text", ngram_key: "Exact text", link: "Link", image: "Picture" };

const statusBar = h("div", { id: "correction-status", role: "status" });
document.body.append(statusBar);
document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  const isUndo = key === "z" && (ctrlKey || metaKey) && !target.closest("input, textarea, dialog");
  if (isUndo) statusBar.querySelector("[data-key=undo]")?.click();
});

/** Returns the label and the merge of a ranking's row. A story's members are not a merge. */
export function renderRowBadges({ label, members, clusters }) {
  const isMerged = members.length > 0 && !clusters;
  return Boolean(label || isMerged) && h("span", { class: "row-badges" },
    label && h("bdi", { class: "badge row-label" }, label),
    isMerged && h("span", { class: "muted" }, `${formatNumber(members.length)} merged`));
}

/** Returns what the corrections leave out of `ranking`, and the button that lists them. */
export function renderCorrectionsSummary({ muted, corrections_unreadable }) {
  if (corrections_unreadable) {
    return h("span", { class: "note" }, "Any mutes, labels and merges are not applied: this server has no access to them.");
  }
  return [
    muted > 0 && h("span", { class: "muted" }, `${formatCount(muted, "post")} muted`),
    renderButton("Corrections", openCorrectionList, { "data-key": "corrections" }),
  ];
}

/** Returns the controls of an open row. `cluster` is the reply of /api/cluster. */
export function renderRowControls({ summary, muted }, by) {
  if (!Object.hasOwn(NOUNS, by)) return false;
  const rows = { ids: [summary.cluster], by };
  const mute = async () => {
    await sendCorrection("mute", rows);
    closeRow();
    showResult("Muted.", () => sendCorrection("unmute", rows));
  };
  const unmute = async () => {
    await sendCorrection("unmute", rows);
    showResult("Unmuted.", () => sendCorrection("mute", rows));
  };
  const unmerge = async () => {
    await sendCorrection("unmerge", rows);
    showResult("Unmerged.", () => sendCorrection("merge", { ids: summary.members, by }));
  };
  return h("div", { class: "row-controls", role: "group", "aria-label": "Corrections" },
    muted && h("b", { class: "single-author" }, "Muted"),
    renderRowBadges(summary),
    renderActionButton(muted ? "Unmute" : "Mute", muted ? unmute : mute, { "data-key": "mute" }),
    renderButton("Label…", () => openLabelDialog(summary, by), { "data-key": "label" }),
    !muted && renderButton("Merge…", () => openMergeDialog(summary, by), { "data-key": "merge" }),
    !muted && summary.members.length > 0 && renderActionButton("Unmerge", unmerge, { "data-key": "merge" }));
}

/** Closes the open row, which is about to disappear, and moves the focus to its neighbour. */
function closeRow() {
  const item = document.querySelector(".row[aria-current]")?.closest("li");
  const neighbour = (item?.nextElementSibling ?? item?.previousElementSibling)?.querySelector(".row");
  addEventListener("hashchange", () => (neighbour?.isConnected ? neighbour : getById("scroller")).focus(), { once: true });
  updateState(NO_CLUSTER);
}

function sendCorrection(action, body) {
  const headers = { "content-type": "application/json" };
  return sendRequest(`corrections/${action}`, { method: "POST", headers, body: JSON.stringify(body) });
}

/** The first click of a double click replaces the button, so the second would revert it or change another row. */
function renderActionButton(label, runAction, attributes = {}, onError = (error) => showStatus(error.message)) {
  const button = renderButton(label, async ({ detail }) => {
    if (detail > 1 || button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await runAction().catch(onError);
    button.ariaDisabled = null;
  }, attributes);
  return button;
}

function showStatus(message, ...buttons) {
  setChildren(statusBar, h("span", {}, message), buttons, renderButton("Dismiss", hideStatus));
}

function hideStatus() {
  if (statusBar.contains(document.activeElement)) getById("scroller").focus();
  setChildren(statusBar);
}

/** Reloads the page, and offers to undo the correction until the next one. */
function showResult(message, undoCorrection) {
  const undoButton = renderActionButton("Undo", async () => {
    await undoCorrection();
    hideStatus();
    refreshPage();
  }, { "data-key": "undo", title: "Ctrl+Z" });
  showStatus(message, undoButton);
  refreshPage();
}

function renderRowText({ cluster, text, ...row }, by) {
  return h("span", { class: "content" },
    renderRowBadges(row),
    by === "link" && h("span", { class: "link" }, cluster),
    h("span", { class: "sample", dir: "auto" }, truncateText(text, MAX_TEXT_LENGTH) || (row.count ? "No text" : "Its posts were deleted")));
}

function openLabelDialog({ cluster: id, label: oldLabel }, by) {
  const setLabel = (label) => sendCorrection("label", { id, by, label });
  const onSubmit = async ({ label }) => {
    await setLabel(label.value);
    showResult(label.value.trim() ? "Labelled." : "Label removed.", () => setLabel(oldLabel ?? ""));
  };
  const input = h("input", { name: "label", value: oldLabel, maxlength: MAX_LABEL_LENGTH, dir: "auto", autocomplete: "off", autofocus: "" });
  openFormDialog("Label this row", [
    h("label", {}, "Label", input),
    h("p", { class: "muted" }, "Rankings, alerts and reports show it. Save an empty label to remove it."),
  ], { submitLabel: "Save", onSubmit });
  input.select();
}

function openMergeDialog(target, by) {
  const selectedRows = new Map();
  const candidatesView = new AsyncView(h("div", { class: "correction-list" }));
  const renderCandidate = (row) => {
    const onchange = (event) => (event.target.checked ? selectedRows.set(row.cluster, row) : selectedRows.delete(row.cluster));
    return h("li", {}, h("label", {},
      h("input", { type: "checkbox", checked: selectedRows.has(row.cluster) && "", onchange }),
      renderRowText(row, by),
      h("span", { class: "muted" }, formatCount(row.count, "post"))));
  };
  const loadCandidates = (q) => candidatesView.load(q, async (signal) => {
    const filter = q ? { q, min_words: 1 } : getFilter(getState());
    const { clusters } = await getJson("most-shared", { ...filter, by, min_count: 1, size: MERGE_CANDIDATE_COUNT }, signal);
    // The selected rows stay listed, so that none is merged unseen.
    const rows = [...selectedRows.values(), ...clusters.filter((row) => row.cluster !== target.cluster && !selectedRows.has(row.cluster))];
    return rows.length ? h("ul", {}, rows.map(renderCandidate)) : renderMessage("No other row matches");
  });
  let searchTimer;
  const oninput = (event) => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(loadCandidates, SEARCH_DELAY_MILLISECONDS, event.target.value.trim());
  };
  const onSubmit = async () => {
    const ids = [...selectedRows.keys()];
    if (!ids.length) throw new Error("Select the rows to merge into this one.");
    await sendCorrection("merge", { ids: [target.cluster, ...ids], by });
    showResult(`Merged ${formatCount(ids.length + 1, "row")}.`, () => sendCorrection("unmerge", { ids, by }));
  };
  const onkeydown = (event) => {
    if (event.key === "Enter") event.preventDefault(); // it would submit the merge
  };
  openFormDialog("Merge into this row", [
    h("p", { class: "merge-target" }, renderRowText(target, by)),
    h("label", {}, "Find", h("input", { type: "search", placeholder: "Words in any post", autofocus: "", oninput, onkeydown })),
    candidatesView.element,
  ], { submitLabel: "Merge", onSubmit });
  loadCandidates("");
}

function openCorrectionList() {
  const listView = new AsyncView(h("div", { class: "correction-list", tabindex: "-1" }));
  const renderCorrection = (row) => {
    const { cluster: id, by } = row;
    const renderUndoButton = (label, action, body = { ids: [id] }) => renderActionButton(label, async () => {
      await sendCorrection(action, { ...body, by });
      hideStatus();
      refreshPage();
      listView.element.focus();
      await listView.reload();
    }, {}, (error) => (dialog.querySelector(".error").textContent = error.message));
    return h("li", {},
      renderRowText(row, by),
      h("span", { class: "muted" }, `${NOUNS[by]}, ${formatCount(row.count, "post")}`),
      row.muted && renderUndoButton("Unmute", "unmute"),
      row.label && renderUndoButton("Remove label", "label", { id, label: "" }),
      row.members.length > 0 && renderUndoButton("Unmerge", "unmerge"));
  };
  const renderSection = (heading, rows) => rows.length > 0 && [h("h3", {}, heading), h("ul", {}, rows.map(renderCorrection))];
  const dialog = openFormDialog("Corrections", listView.element);
  // A refresh has replaced the button that had the focus.
  dialog.addEventListener("close", () => document.querySelector("[data-key=corrections]")?.focus());
  listView.load("list", async (signal) => {
    const rows = await getJson("corrections", {}, signal);
    if (!rows.length) return renderMessage("No corrections", "Open a row to mute it, label it or merge other rows into it.");
    return [renderSection("Muted", rows.filter((row) => row.muted)), renderSection("Labelled or merged", rows.filter((row) => !row.muted))];
  });
}
