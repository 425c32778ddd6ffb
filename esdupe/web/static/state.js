// The page's state. It is stored in the URL fragment, which, unlike a query string, can hold a long text.

import { encodeQuery } from "./api.js";

export const DEFAULT_STATE = {
  q: "", syntax: "", since: "", until: "", facet: [],
  view: "texts", rank: "posts", size: "25", min_words: "4", min_authors: "1", engagement: [], order: "newest",
  text: "", method: "near", threshold: "", radius: "12", rerank: "", copies: "", hits: "100",
  object: "cluster", window: "60s", min_weight: "2", reposts: "", max_accounts: "200", group: "", edge: [],
  cluster: "", variant: "", member_order: "oldest",
};

export const NO_CLUSTER = { cluster: "", variant: "" };

export const VIEWS = {
  texts: { label: "Texts", by: "cluster", noun: "text" },
  stories: { label: "Stories", by: "story", noun: "story" },
  links: { label: "Links", by: "link", noun: "link" },
  pictures: { label: "Pictures", by: "image", noun: "picture" },
  network: { label: "Coordination", by: "cluster" },
  posts: { label: "All posts", by: "cluster" },
  similar: { label: "Find similar", by: "cluster" },
};

let snapshot = {};

export function getState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const readEntry = ([name, defaultValue]) =>
    [name, Array.isArray(defaultValue) ? parameters.getAll(name) : parameters.get(name) || defaultValue];
  const state = Object.fromEntries(Object.entries(DEFAULT_STATE).map(readEntry));
  return Object.hasOwn(VIEWS, state.view) ? state : { ...state, view: DEFAULT_STATE.view };
}

/** Returns the URL fragment of the current state with `changes` applied, omitting default values. */
function buildFragment(changes) {
  const entries = Object.entries({ ...getState(), ...changes }).filter(([name, value]) => value !== DEFAULT_STATE[name]);
  return `#${encodeQuery(Object.fromEntries(entries))}`;
}

export function updateState(changes) {
  location.hash = buildFragment(changes);
}

/** Reloads every part of the page, with the posts that have arrived since. */
export const refreshPage = () => dispatchEvent(new Event("refresh"));

/** Like `updateState`, but a form that is submitted unchanged refreshes the page. */
export function submitState(changes) {
  buildFragment(changes) === buildFragment({}) ? refreshPage() : updateState(changes);
}

/** Returns the attributes of a link that applies `changes`. `href` is rebuilt before use, as the state may have changed. */
export function buildLinkAttributes(changes) {
  const updateHref = (event) => {
    event.currentTarget.href = buildFragment(changes);
  };
  return { href: buildFragment(changes), onpointerdown: updateHref, onfocus: updateHref, onclick: updateHref };
}

/** Returns the filter as the user has set it. */
export const getUserFilter = ({ q, syntax, since, until, facet }) => ({ q, syntax, since, until, facet });

/** Sets the `as_of`, `since` and `until` that `getFilter` returns. */
export function setSnapshot(parameters) {
  snapshot = parameters;
}

/** Returns the API's filter parameters. */
export const getFilter = (state) => ({ ...getUserFilter(state), ...snapshot });

export const buildSimilarQuery = (state) => ({
  text: state.text,
  method: state.method,
  threshold: state.method === "near" && state.threshold / 100,
  radius: state.method === "simhash" && state.radius,
  rerank: state.rerank,
  distinct: !state.copies,
});

/** Returns the API's filter parameters, restricted to the selected cluster and variant. */
export function getClusterFilter(state) {
  const { cluster, variant, view } = state;
  const { by } = VIEWS[view];
  // A story's id lists its clusters. One of them opens as a text, which can be corrected.
  return { ...getFilter(state), cluster, variant, by: by === "story" && !cluster.includes(",") ? "cluster" : by };
}
