// Rewrites the server's messages, which name API parameters in backticks, to name the page's controls.

const CONTROL_NAMES = {
  since: "From", until: "To", threshold: "At least", radius: "Within", method: "Method",
  min_words: "Minimum words", min_authors: "Minimum authors", engagement: "Sum of", facets: "Filters",
  time_window: "Within", min_weight: "Objects, at least", max_accounts: "Viral above", label: "Label", title: "Title",
  near: "Near-duplicates", simhash: "SimHash", mlt: "More like this", fuzzy: "Fuzzy words",
};

// Advice that does not apply to the page, and the prefixes of validation errors.
const REPLACEMENTS = [
  [/^the query is invalid: .*Failed to parse query.*/s, "the search is malformed: check its quotes and parentheses, or turn Operators off"],
  [/check its name in the mapping/, "a post's Fields button lists the names"],
  [/increase `size`/, "press Load more"],
  [/, increase `export_gb` or use `export\(\)`/, ""],
  [/: index the posts with `[\w.]+`/, ""],
  [/\b(?:query|body)\.(\w+): (?:Input|String|List) /g, "`$1` "],
  [/\bnear or mlt\b/, "`near` or `mlt`"],
  [/run `migrate\(\)`/, "ask its administrator to migrate it"],
  [/run `backfill\(\)`/, "ask its administrator to enrich it"],
];

export function translateMessage(message) {
  const text = REPLACEMENTS.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), message)
    .replace(/`([^`]+)`/g, (_, name) => `“${Object.hasOwn(CONTROL_NAMES, name) ? CONTROL_NAMES[name] : name}”`);
  return `${text[0].toUpperCase()}${text.slice(1)}${text.endsWith(".") || text.endsWith("?") ? "" : "."}`;
}
