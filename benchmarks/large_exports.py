"""Write a large Telegram export or Jetstream capture, to measure the memory that reading it takes.

python -m benchmarks.large_exports {telegram,telegram-all,jetstream} MEGABYTES PATH
"""

import argparse
import json
from itertools import count

from tests.support.generator import generate_posts

START_SECONDS = 1_799_053_200
CHAT_COUNT = 3


def write_telegram_chat(file, posts, chat_id, end_offset):
    file.write(
        f'{{\n "name": "chat {chat_id}",\n "type": "public_channel",\n "id": {chat_id},\n "messages": [\n'
    )
    for number, post in enumerate(posts, 1):
        link = {"type": "text_link", "text": "more", "href": f"https://example.org/{number % 1000}"}
        message = {
            "id": number,
            "type": "message",
            "date": "2027-01-04T10:00:00",
            "date_unixtime": str(START_SECONDS + number),
            "from": f"chat {chat_id}",
            "from_id": f"channel{chat_id}",
            "text": [post["text"] + " ", link],
            "text_entities": [{"type": "plain", "text": post["text"] + " "}, link],
        }
        file.write(",\n" * (number > 1) + json.dumps(message, ensure_ascii=False, indent=1))
        if file.buffer.tell() >= end_offset:
            break
    file.write("\n ]\n}")


def write_telegram(file, posts, total_bytes):
    write_telegram_chat(file, posts, 1, total_bytes)


def write_telegram_all(file, posts, total_bytes):
    file.write('{\n "about": "All chats",\n "chats": {\n "about": "Chats",\n "list": [\n')
    for chat_id in range(1, CHAT_COUNT + 1):
        file.write(",\n" * (chat_id > 1))
        write_telegram_chat(file, posts, chat_id, total_bytes * chat_id // CHAT_COUNT)
    file.write("\n]}}")


def write_jetstream(file, posts, total_bytes):
    """Every second event is a like."""
    for number in count():
        record = {"createdAt": "2027-01-04T10:00:00Z"}
        record |= {"subject": {"uri": "at://a/b/c"}} if number % 2 else {"text": next(posts)["text"]}
        collection = "app.bsky.feed.like" if number % 2 else "app.bsky.feed.post"
        commit = {"operation": "create", "collection": collection, "rkey": str(number), "record": record}
        event = {
            "did": f"did:plc:{number % 9973}",
            "time_us": START_SECONDS * 10**6 + number,
            "kind": "commit",
        }
        file.write(json.dumps(event | {"commit": commit}, ensure_ascii=False) + "\n")
        if file.buffer.tell() >= total_bytes:
            break


WRITERS = {"telegram": write_telegram, "telegram-all": write_telegram_all, "jetstream": write_jetstream}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=WRITERS)
    parser.add_argument("megabytes", type=int)
    parser.add_argument("path")
    arguments = parser.parse_args()
    with open(arguments.path, "w", encoding="utf-8") as file:
        WRITERS[arguments.kind](file, generate_posts(10**9), arguments.megabytes * 2**20)


if __name__ == "__main__":
    main()
