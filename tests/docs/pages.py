"""The pages of the manual, and the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

# The lines of one example, by the language of its block. `output` is what the page shows below it.
_OUTPUT = r"(?P<output>(?:(?!{prompt} ).*\n)*)"
EXAMPLE_PATTERNS = {
    "sh": r"^(?P<source>(?:.*\\\n)*.+\n)",
    "console": r"^\$ (?P<source>(?:.*\\\n)*.+\n)" + _OUTPUT.format(prompt=r"\$"),
    "python": r"(?P<source>(?s:.+))",
    "pycon": r"^>>> (?P<source>.+\n(?:\.\.\.(?: .*)?\n)*)" + _OUTPUT.format(prompt=">>>"),
}


@dataclass(frozen=True)
class Example:
    language: str
    source: str
    expected_output: str | None  # None if the block shows no output
    output_span: tuple[int, int] | None  # the offsets of `expected_output` in the page

    @property
    def is_shell(self):
        return self.language in ("sh", "console")


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def parse_examples(text):
    examples = []
    for block in CODE_BLOCK.finditer(text):
        language = block[1]
        if language not in EXAMPLE_PATTERNS:
            continue
        for match in re.compile(EXAMPLE_PATTERNS[language], re.MULTILINE).finditer(text, *block.span(2)):
            source, output = match["source"], match.groupdict().get("output")
            if language == "pycon":
                source = re.sub(r"^\.\.\. ?", "", source, flags=re.MULTILINE)
            examples.append(
                Example(language, source, output, None if output is None else match.span("output"))
            )
    return examples
