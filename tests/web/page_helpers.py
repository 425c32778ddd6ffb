"""Locators and assertions that the browser tests share."""

from playwright.sync_api import expect


def expect_counts(page, *counts):
    expect(page.locator(".row .posts b")).to_have_text([str(count) for count in counts])


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def get_stat(page, name):
    """Return the value that the cluster panel shows under the label `name`."""
    return page.locator(".stats > div", has=page.get_by_text(name, exact=True)).locator("dd")


def expect_facet_count(page, value, count):
    label = page.locator("#facets label", has=page.get_by_text(value, exact=True))
    expect(label.locator("span")).to_have_text(str(count))


def build_copies(text, count, prefix="new", **fields):
    return [{"id": f"{prefix}{number}", "text": text, **fields} for number in range(count)]
