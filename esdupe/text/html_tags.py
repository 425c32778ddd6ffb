"""The names of the HTML tags that are recognised in posts. They are stored format."""

INLINE_TAG_NAMES = (
    "a", "b", "i", "s", "u", "em", "del", "ins", "sub", "sup", "wbr", "code", "font", "mark", "span", "small",
    "strong",
)  # fmt: skip
# These tags separate words.
BLOCK_TAG_NAMES = (
    "p", "br", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "ol", "td", "th", "tr", "ul", "div",
    "img", "pre", "table", "tbody", "thead", "figure", "iframe", "blockquote", "figcaption",
)  # fmt: skip
