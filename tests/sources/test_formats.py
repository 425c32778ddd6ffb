"""Feeds, WhatsApp chats, JavaScript archives, and the text files that are refused."""

import pytest

from esdupe.errors import InputError
from tests.files.helpers import read_all, write_file
from tests.sources.test_exports import BRIDGE, DATA

ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><title>News</title><entry><id>urn:1</id><title>One</title>
<updated>2027-01-04T09:00:00Z</updated><summary type="html">&lt;p&gt;Two &amp;amp; three&lt;/p&gt;</summary>
</entry></feed>"""


@pytest.mark.parametrize("name", ["rss_feed.xml", "whatsapp_ios.txt", "x_archive_tweets.js"])
def test_format_does_not_depend_on_extension(tmp_path, name):
    path = write_file(tmp_path / "export.dat", (DATA / name).read_bytes())
    assert read_all(path).encoded == read_all(DATA / name).encoded


@pytest.mark.parametrize(
    "content",
    [
        '<?xml version="1.0"?>\n<posts>\n<post>One</post>\n</posts>\n',
        "<posts>\n<post>One</post>\n</posts>\n",
        "<!DOCTYPE html>\n<html><body>One</body></html>\n",
        "const posts = [\n  {text: 'One'},\n];\n",
        "function load() {\n  return 1;\n}\n",
        'callback({"text": "One"});\n',
        "[12:00] <ann> One\n[12:01] <bob> Two\n",
        "2027/1/14 下午3:00 - ann: One\n2027/1/14 下午3:01 - bob: Two\n",
    ],
)
def test_code_and_logs_are_refused(tmp_path, content):
    with pytest.raises(InputError):
        read_all(write_file(tmp_path / "export.dat", content))


@pytest.mark.parametrize("line", ["<3 you", "<b>Bold</b> news", "let us go", "x = 5", "12:00 is noon"])
def test_plain_text_is_not_refused(tmp_path, line):
    assert read_all(write_file(tmp_path / "a.txt", f"{line}\nTwo\n")).texts == [line, "Two"]


def test_atom_entry_has_title_and_summary(tmp_path):
    result = read_all(write_file(tmp_path / "a.atom", ATOM))
    assert (result.texts, result.ids) == (["One\nTwo & three"], ["urn:1"])
    assert (result.times, result.authors) == ([1799053200000], ["News"])


def test_feed_title_that_starts_body_is_not_repeated(tmp_path):
    content = ATOM.replace("Two &amp;amp; three", "One <![CDATA[two </feed>]]>")
    assert read_all(write_file(tmp_path / "a.atom", content)).texts == ["One two"]


@pytest.mark.parametrize("encoding", ["windows-1250", "iso-8859-2", "utf-16"])
def test_feed_is_read_in_declared_encoding(tmp_path, encoding):
    content = (DATA / "rss_feed.xml").read_text(encoding="utf-8").replace("utf-8", encoding)
    assert read_all(write_file(tmp_path / "a.xml", content.encode(encoding))).texts[0] == BRIDGE


def test_feed_entities_are_refused(tmp_path):
    secret = write_file(tmp_path / "secret", "secret")
    content = f'<!DOCTYPE feed [<!ENTITY a SYSTEM "{secret.as_uri()}">]>' + ATOM.replace("One", "&a;")
    with pytest.raises(InputError, match="declares XML entities"):
        read_all(write_file(tmp_path / "a.xml", content))


def test_external_dtd_is_not_loaded(tmp_path):
    dtd = write_file(tmp_path / "a.dtd", '<!ENTITY a "secret">')
    content = f'<?xml version="1.0"?><!DOCTYPE feed SYSTEM "{dtd.as_uri()}">' + ATOM.replace("One", "&a;")
    assert "secret" not in read_all(write_file(tmp_path / "a.xml", content)).texts[0]


def test_truncated_feed_is_refused(tmp_path):
    with pytest.raises(InputError, match="not one complete"):
        read_all(write_file(tmp_path / "a.xml", ATOM[:-20]))


@pytest.mark.parametrize(
    "header",
    [
        "1/14/27, 9:00\u202fPM - ",
        "14/1/27, 9:00 p.\xa0m. - ",
        "14.01.27 21.00 - ",
        "14/01/2027 à 21:00 - ",
        "\u200e[14. 1. 2027 21:00:00] ",
        "[2027-01-14, 9:00:00 PM] ",
    ],
)
def test_whatsapp_locales_give_one_time(tmp_path, header):
    content = (
        f'{header}Ann created group "a: b"\n{header}Ann: One: two\n\nthree\n{header}Bob: <Media omitted>\n'
    )
    result = read_all(write_file(tmp_path / "a.txt", content))
    assert (result.texts, result.authors) == (["One: two\n\nthree", ""], ["Ann", "Bob"])
    assert result.times == [1799960400000] * 2


def test_whatsapp_ids_identify_message_and_chat(tmp_path):
    def read_ids(*messages):
        content = "".join(f"14/01/2027, 09:00 - {message}\n" for message in messages)
        return read_all(write_file(tmp_path / "a.txt", content)).ids

    ids = read_ids("Ann: One", "Bob: Two", "Eve: Forwarded", "Eve: Forwarded")
    assert len(set(ids)) == 4
    assert read_ids("Bob: Two", "Eve: Forwarded", "Eve: Forwarded", "Ann: Later")[1:3] == ids[2:]
    assert set(read_ids("Joe: Another chat", "Eve: Forwarded")).isdisjoint(ids)
