"""Telegram and WhatsApp. A Telegram message's id is unique only within its chat."""

import re
from typing import Any

from esdupe.records.batch import Document
from esdupe.records.sources.declaration import Source, get_string, get_values

# In an export of all chats, each of these keys holds {"list": [chat, ...]}.
TELEGRAM_CHAT_LIST_KEYS = ("chats", "left_chats")

_CHAT_NAMES = (
    *(f"{peer}.{kind}_id" for peer in ("peer_id", "to_id") for kind in ("channel", "chat", "user")),
    *("channel_id", "chat_id", "peer_id", "to_id", "channel_name"),
)
# A table holds a peer as its Python `repr`, and the Bot API prefixes a channel's id with -100.
_CHAT_NUMBER = re.compile(r"(?:_id\W+|^-100(?=\d{10}))(\d+)")


def _join_text_parts(message: Document) -> str:
    parts = message.get("text")
    if not isinstance(parts, list):
        return get_string(message, "text")
    return "".join(get_string(part, "text") if isinstance(part, dict) else str(part) for part in parts)


def _get_entity_links(message: Document) -> list[Any] | None:
    entities = [part for part in get_values(message, "text") if isinstance(part, dict)]
    links = [entity.get("text" if entity.get("type") == "link" else "href") for entity in entities]
    return list(filter(None, links)) or None


def _build_scoped_id(chat: Document, message: Document) -> str:
    chat_id = get_string(chat, "id", "name")  # exports from before 2020 have no chat id
    return f"{chat_id}:{message['id']}" if chat_id and "id" in message else ""


def _build_unscoped_id(message: Document) -> str:
    """Outside its chat, a message is identified by its sender, time and number."""
    if "id" not in message:
        return ""
    sender = get_string(message, "from_id", "actor_id", "from", "actor")
    return f"{sender}:{get_string(message, 'date_unixtime', 'date')}:{get_string(message, 'id')}"


def _build_telethon_id(message: Document) -> str:
    chat, message_id = get_string(message, *_CHAT_NAMES), get_string(message, "message_id", "id")
    match = _CHAT_NUMBER.search(chat)
    return f"{match[1] if match else chat}:{message_id}" if message_id else ""


TELEGRAM = Source(
    "telegram",
    markers=("date_unixtime|date", "text", "date_unixtime|text_entities|from_id|actor_id|from|actor"),
    marker_patterns={"type": "(message|service)$", "id": r"-?\d*$"},
    text=("text",),
    time=("date_unixtime", "date"),
    author=("from", "actor", "from_id"),
    records=("messages", *(f"{key}.list.messages" for key in TELEGRAM_CHAT_LIST_KEYS)),
    get_text=_join_text_parts,
    get_id=_build_unscoped_id,
    get_scoped_id=_build_scoped_id,
    get_links=_get_entity_links,
)
TELETHON = Source(
    "telethon",
    markers=(
        "date",
        "message",
        "message_id|id",
        "|".join(_CHAT_NAMES),
        "views|forwards|fwd_from|peer_id|post_author",
    ),
    text=("message",),
    time=("date",),
    author=(
        *("sender_username", "sender", "from_id.user_id", "from_id.channel_id", "channel_name", "channel"),
        *("peer_id.channel_id", "to_id.channel_id", "sender_id"),
    ),
    links=("entities.url", "media.webpage.url"),
    get_id=_build_telethon_id,
)
# The records of `esdupe.files.readers.whatsapp`.
WHATSAPP = Source(
    "whatsapp",
    markers=("format", "sender", "text"),
    marker_patterns={"format": "whatsapp$"},
    text=("text",),
    id=("id",),
    time=("timestamp",),
    author=("sender",),
)
