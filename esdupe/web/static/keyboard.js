// Single-key shortcuts. They are disabled in form fields and while a dialog is open.

import { getById } from "./dom.js";
import { isDrawerOpen, setFacetsOpen } from "./facets.js";
import { NO_CLUSTER, getState, refreshPage, updateState } from "./state.js";

/** Moves the focus by `offset` rows, or to the first visible one. If the cluster panel is open, it shows the newly focused row. */
function moveRowFocus(offset) {
  const rows = [...document.querySelectorAll("#results [data-cluster]")].filter((row) => row.checkVisibility());
  const { cluster } = getState();
  const focusedIndex = rows.indexOf(document.activeElement);
  const currentIndex = focusedIndex >= 0 ? focusedIndex : rows.findIndex((row) => row.dataset.cluster === cluster);
  const { top } = getById("scroller").getBoundingClientRect();
  const nextRow = currentIndex >= 0 ? rows[currentIndex + offset] : rows.find((row) => row.getBoundingClientRect().top >= top);
  nextRow?.focus();
  if (cluster) nextRow?.click();
}

export function registerShortcuts() {
  const actions = {
    "/": () => getById("search").elements.q.select(),
    j: () => moveRowFocus(1),
    k: () => moveRowFocus(-1),
    o: () => getById("detail").querySelector(".scroller").focus(),
    f: () => setFacetsOpen(true),
    r: refreshPage,
    Escape: () => (isDrawerOpen() ? setFacetsOpen(false) : updateState(NO_CLUSTER)),
  };
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (isTyping && event.key === "Escape" && event.target.closest("#search, main")) {
      event.preventDefault(); // a search box would be cleared
      getById("scroller").focus();
    }
    if (isTyping || hasModifier || document.querySelector("dialog[open]") || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}
