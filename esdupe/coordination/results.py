"""The results of a search for coordination. `msgspec.json.encode` converts each to its JSON form."""

from dataclasses import dataclass
from datetime import datetime

from esdupe.query.results import Post, Timeline


@dataclass(frozen=True, slots=True)
class Edge:
    """Two accounts that posted together. It is undirected.

    Attributes:
        source: The account whose name sorts first.
        target: The other account.
        weight: The number of distinct objects that both posted within the time window.
        post_pairs: The number of such pairs of posts, summed over the objects.
        group: The `Group.id` of both accounts.
        first_time: The time of the earliest paired post.
        last_time: The time of the latest paired post.
    """

    source: str
    target: str
    weight: int
    post_pairs: int
    group: int
    first_time: datetime | None
    last_time: datetime | None


@dataclass(frozen=True)
class SharedObject:
    """A text cluster, link, image cluster or field value that several accounts posted.

    Attributes:
        object: The cluster id, link or value.
        account_count: The number of accounts. For a viral object, the most within one time window.
        post_count: The number of posts.
        text: The text of the earliest of these posts, or "" if it has none.
    """

    object: str
    account_count: int
    post_count: int
    text: str


@dataclass(frozen=True)
class Group:
    """Accounts that edges connect, directly or through others. It counts only the posts behind its edges.

    Attributes:
        id: The position in `Coordination.groups`, from 1.
        accounts: The accounts, in descending order of the total weight of their edges.
        edge_count: The number of edges.
        object_count: The number of distinct objects.
        post_count: The number of posts.
        timeline: The posts over time, with the same start and step in all groups. None after group 200.
        objects: The five objects with the most accounts. Empty after group 200.
    """

    id: int
    accounts: list[str]
    edge_count: int
    object_count: int
    post_count: int
    timeline: Timeline | None
    objects: list[SharedObject]


@dataclass(frozen=True)
class Excluded:
    """The numbers of matching posts that cannot pair. A post counts under the first reason that applies.

    Attributes:
        unenriched: Posts of an index that are not enriched.
        no_object: Posts without a link, an image or a value in `object_field`.
        no_time: Posts without a time.
        date_only: Posts with a date but no time of day, if the time window is shorter than a day.
        no_author: Posts without an author, or with a placeholder such as "[deleted]".
        too_short: Placeholders, and texts with fewer than `min_words` words.
        reposts: Retweets, boosts and forwarded messages.
        muted: Posts that have only objects that an analyst has muted.
        viral: Posts that have only viral objects.
    """

    unenriched: int = 0
    no_object: int = 0
    no_time: int = 0
    date_only: int = 0
    no_author: int = 0
    too_short: int = 0
    reposts: int = 0
    muted: int = 0
    viral: int = 0


@dataclass(frozen=True)
class Coordination:
    """The network of accounts that post together. Timing is evidence of coordination, not proof.

    Attributes:
        total: The number of matching posts.
        account_count: The number of accounts that have an edge.
        edge_count: The number of edges, listed or not.
        group_count: The number of groups, listed or not.
        viral_count: The number of viral objects, listed or not.
        excluded: The posts that were left out, by reason.
        edges: The edges, in descending order of `weight`, then of `post_pairs`.
        groups: The groups, in descending order of their numbers of accounts, then of posts.
        viral: The 20 viral objects with the most accounts.
        corrections_unreadable: Whether the user may not read the index's mutes and merges, so none applied.
    """

    total: int
    account_count: int
    edge_count: int
    group_count: int
    viral_count: int
    excluded: Excluded
    edges: list[Edge]
    groups: list[Group]
    viral: list[SharedObject]
    corrections_unreadable: bool = False


@dataclass(frozen=True)
class PairedPosts:
    """The posts of one object that two accounts published within the time window of each other.

    Attributes:
        object: The cluster id, link or value.
        posts: The posts, earliest first.
    """

    object: str
    posts: list[Post]


@dataclass(frozen=True)
class EdgePosts:
    """The evidence for one edge.

    Attributes:
        source: The account whose name sorts first.
        target: The other account.
        weight: As in `Edge`. It is 0 if the accounts never posted together.
        post_pairs: As in `Edge`.
        post_count: The number of paired posts, listed or not, summed over the objects.
        objects: The paired posts of each object, in order of time.
    """

    source: str
    target: str
    weight: int
    post_pairs: int
    post_count: int
    objects: list[PairedPosts]
