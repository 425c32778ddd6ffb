import pytest

import esdupe


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RT @ucet: Díky, díky moc! 👍 https://example.org/a", 2),
        ("Toho si velmi vážíme, děkujeme!", 3),
        ("Thank you so much, Jana", 3),
        ("Děkujeme hasičům za záchranu města", 5),
        ("Sparta 2:1, Slavia 1:2", 4),
        (" ".join(f"slovo{number}" for number in range(300)), 100),
        ("谢谢", 1),
        ("哈" * 20, 1),
        ("ありがとうございます", 3),
        ("市政府将从周一起关闭旧桥 news", 7),
        ("ขอบคุณครับ", 3),
        ("[deleted]", 0),
        ("(Post with no description)", 0),
        ("https://example.org/a https://example.org/b https://example.org/c https://example.org/d", 0),
        ("😀 😡 👍 🔥 🎉", 0),
        ("", 0),
    ],
)
def test_stored_word_count(text, expected):
    [document] = esdupe.ingest.enrich([{"text": text}], fields=esdupe.Fields(("text",)))
    assert document["dupe"]["words"] == expected
