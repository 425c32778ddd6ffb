// The facet sidebar: the most frequent values of each keyword field, as checkboxes that filter every view.
// A facet filter is a string of the form FIELD=VALUE.

import { getJson } from "./api.js";
import { AsyncView } from "./async-view.js";
import { getById, h, renderButton } from "./dom.js";
import { formatNumber } from "./format.js";
import { getFilter, getState, updateState } from "./state.js";

const INITIAL_FIELD_COUNT = 12;
const INITIAL_VALUE_COUNT = 8;
const MAX_VALUES = 50;

const view = new AsyncView(getById("facets"));
const expandedFields = new Set();
const addedFields = new Set();
const toggleButton = getById("toggle-facets");

toggleButton.onclick = () => setFacetsOpen(toggleButton.ariaExpanded !== "true");
document.addEventListener("click", (event) => {
  if (isDrawerOpen() && !event.target.closest("#facets, #toggle-facets")) setFacetsOpen(false);
}, { capture: true });

/** On a narrow screen the open facets cover the results. */
export const isDrawerOpen = () => view.element.checkVisibility() && getComputedStyle(view.element).position === "absolute";

export function setFacetsOpen(isOpen) {
  const hadFocus = view.element.contains(document.activeElement);
  toggleButton.ariaExpanded = String(document.body.classList.toggle("facets-open", isOpen));
  if (isOpen) view.element.focus();
  else if (hadFocus) toggleButton.focus();
}

export function loadFacets(state, indexInfo, refreshCount) {
  const filter = getFilter(state);
  document.body.classList.toggle("no-facets", !indexInfo.facet_fields.length);
  view.load([filter, refreshCount], async (signal) => {
    const isVisible = (field, index) => index < INITIAL_FIELD_COUNT || addedFields.has(field) || hasSelection(filter, field);
    const facets = await fetchFacets(filter, indexInfo.facet_fields.filter(isVisible), signal);
    const hiddenFields = indexInfo.facet_fields.filter((field, index) => !isVisible(field, index));
    const fieldsets = facets.map((facet) => renderFacet(facet, filter.facet)).filter(Boolean);
    return [
      fieldsets.length ? fieldsets : h("p", { class: "muted" }, "No values to filter by."),
      hiddenFields.length > 0 && renderFieldSelect(hiddenFields),
    ];
  });
}

function renderFieldSelect(fields) {
  const onchange = (event) => {
    addedFields.add(event.target.value);
    view.reload();
  };
  return h("select", { "aria-label": "Add a field", "data-key": "add", onchange },
    h("option", {}, "Another field…"), fields.map((value) => h("option", { value }, value)));
}

function toggleFacet(facetFilter) {
  const { facet } = getState();
  updateState({ facet: facet.includes(facetFilter) ? facet.filter((other) => other !== facetFilter) : [...facet, facetFilter] });
}

const isForField = (facetFilter, field) => facetFilter.startsWith(`${field}=`);
const hasSelection = (filter, field) => filter.facet.some((facetFilter) => isForField(facetFilter, field));

/** Counts each field without its own facet filters, so that its other values stay selectable. */
async function fetchFacets(filter, fields, signal) {
  const fetchCounts = (field, facet) => getJson("facets", { ...filter, facet, field, size: MAX_VALUES }, signal);
  const filteredFields = fields.filter((field) => hasSelection(filter, field));
  const unfilteredFields = fields.filter((field) => !filteredFields.includes(field));
  const responses = await Promise.all([
    unfilteredFields.length ? fetchCounts(unfilteredFields, filter.facet) : [],
    ...filteredFields.map((field) => fetchCounts(field, filter.facet.filter((facetFilter) => !isForField(facetFilter, field)))),
  ]);
  return responses.flat().sort((a, b) => fields.indexOf(a.field) - fields.indexOf(b.field));
}

function renderFacet({ field, values, error }, activeFilters) {
  if (!values.length) return null;
  const renderValue = ({ value, count }, index) => {
    const facetFilter = `${field}=${value}`;
    const isChecked = activeFilters.includes(facetFilter);
    const label = h("label", { title: value, class: index >= INITIAL_VALUE_COUNT && !isChecked && "collapsible" },
      h("input", { type: "checkbox", checked: isChecked && "", "data-key": facetFilter, onchange: () => toggleFacet(facetFilter) }),
      h("bdi", {}, value || "(empty)"),
      h("span", { class: "muted", title: error > 0 && `May be short by ${formatNumber(error)}` }, error > 0 && "≥", formatNumber(count)));
    label.style.setProperty("--bar-width", `${(100 * count) / values[0].count}%`);
    return label;
  };
  const setExpanded = (isExpanded) => {
    isExpanded ? expandedFields.add(field) : expandedFields.delete(field);
    fieldset.classList.toggle("expanded", isExpanded);
    moreButton.textContent = isExpanded ? "Fewer" : "More";
  };
  const moreButton = renderButton("", () => setExpanded(!expandedFields.has(field)), { class: "text-button" });
  const fieldset = h("fieldset", {}, h("legend", {}, field), values.map(renderValue), values.length > INITIAL_VALUE_COUNT && moreButton);
  setExpanded(expandedFields.has(field));
  return fieldset;
}
