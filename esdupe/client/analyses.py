"""The methods of `Index` that read many posts: alerts, exports and the network of accounts."""

import os
import threading
from collections.abc import Callable, Sequence

from esdupe.coordination.criteria import DEFAULT_CRITERIA, DEFAULT_MAX_POSTS, Criteria
from esdupe.coordination.results import Coordination, EdgePosts
from esdupe.query.client import QueryClient
from esdupe.query.filters import Filter
from esdupe.watch.alerts import DEFAULT_PAGE_URL, Alert, WatchStatus
from esdupe.watch.rule import Rule
lazy from esdupe.coordination.index_source import scan_edge_posts, scan_network
lazy from esdupe.query.export import ExportKind, ExportResult, export
lazy from esdupe.watch.watcher import Watcher


class AnalysisMethods(QueryClient):
    def watch(
        self,
        rule: Rule | None = None,
        *,
        on_alert: Callable[[Alert], None] | None = None,
        webhook: str | None = None,
        where: Filter | None = None,
        page_url: str = DEFAULT_PAGE_URL,
        name: str | None = None,
        once: bool = False,
        stop: threading.Event | None = None,
        on_poll: Callable[[WatchStatus], None] | None = None,
    ) -> WatchStatus:
        """Alert when a cluster, link or image starts to spread. Polls every second until `stop` is set.

        Each event alerts once, also across restarts and cluster merges. Muted rows raise no alert.

        Args:
            rule: When to alert. The default is `Rule()`.
            on_alert: Called with each alert. If it raises, the watch ends, and the next run repeats it.
            webhook: The URL of a Slack-compatible webhook. Pass either this or `on_alert`.
            where: The conditions that the posts must meet.
            page_url: The address of the web page, to which alerts link.
            name: Identifies the watch across restarts, in place of its minimums, filter and webhook.
            once: Whether to return after one poll.
            stop: An event that ends the watch.
            on_poll: Called after each complete poll.

        Returns:
            The counters of this run.

        Raises:
            InputError: An argument is invalid, or the index is missing or lacks a field that `rule` needs.
            ServerError: The first poll failed. Later ones are logged and repeated.
            EsdupeError: Another run of the same watch has started.
        """
        watcher = Watcher(
            self.engine,
            self.name,
            rule or Rule(),
            on_alert=on_alert,
            webhook=webhook,
            where=where,
            page_url=page_url,
            name=name,
            stop=stop,
        )
        return watcher.run(once, on_poll)

    def export(
        self,
        output: str | os.PathLike[str],
        filter: Filter | None = None,
        *,
        what: ExportKind = "posts",
        columns: Sequence[str] | None = None,
        progress: Callable[[int, int | None], None] | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> ExportResult:
        """Write the matching posts, or their clusters, to a file, which appears only when it is complete.

        Args:
            output: The file. Its extension selects the format: .jsonl, .jsonl.gz, .csv, .xlsx or .parquet.
            filter: Selects the posts. The default is all.
            what: "posts" or "clusters".
            columns: Write only these dotted names, in this order.
            progress: Called with the number of posts read and their total.
            cancelled: Polled regularly; the export stops once it returns True.

        Returns:
            The path and the numbers of rows, posts and bytes.

        Raises:
            InputError: An argument is invalid, or the file cannot be written.
            ExportCancelledError: `cancelled` returned True.
            ServerError: A request failed.
        """
        return export(
            self, output, filter, what=what, columns=columns, progress=progress, cancelled=cancelled
        )

    def coordination(
        self,
        criteria: Criteria = DEFAULT_CRITERIA,
        *,
        size: int | None = None,
        where: Filter | None = None,
        max_posts: int = DEFAULT_MAX_POSTS,
        progress: Callable[[int, int], None] | None = None,
    ) -> Coordination:
        """Find the accounts that repeatedly post the same thing at the same time, and their groups.

        Args:
            criteria: What counts as posting together.
            size: The maximum number of edges, and of groups, to list. The default is all.
            where: The conditions that the posts must meet.
            max_posts: The maximum number of posts to read. Each takes about 150 bytes of memory.
            progress: Called with the number of posts read and their total.

        Returns:
            The edges and groups, and the numbers of posts that were left out.

        Raises:
            InputError: An argument is invalid, the index is missing or not enriched, more than `max_posts`
                posts match, or the network has more than 1,000,000 edges.
            ServerError: A request failed.
        """
        return scan_network(self.engine, self._index_ref, criteria, where, size, max_posts, progress)

    def edge_posts(
        self,
        source: str,
        target: str,
        criteria: Criteria = DEFAULT_CRITERIA,
        *,
        size: int = 1000,
        where: Filter | None = None,
        max_posts: int = DEFAULT_MAX_POSTS,
    ) -> EdgePosts:
        """List the posts behind one edge of `coordination`.

        Args:
            source: One account.
            target: The other account.
            criteria: What counts as posting together. `criteria.min_weight` is ignored.
            size: The maximum number of posts, up to 10,000.
            where: The conditions that the posts must meet.
            max_posts: As for `coordination`.

        Returns:
            The paired posts of each object.

        Raises:
            InputError: An argument is invalid, the index is missing or not enriched, or more than
                `max_posts` posts would be read.
            ServerError: A request failed.
        """
        return scan_edge_posts(self.engine, self._index_ref, source, target, criteria, where, size, max_posts)
