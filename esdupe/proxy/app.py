"""The ASGI application: it enriches the writes to the proxy's indices, and relays every other request."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from esdupe.engine.forwarding import Forwarder, Headers
from esdupe.errors import UnreachableError
from esdupe.proxy.authorization import Caller, GrantCache
from esdupe.proxy.enricher import Enrichment, RequestEnricher
from esdupe.proxy.limits import Admission, ProxyLimits
from esdupe.proxy.messages import (
    CallerRequest,
    RefusalError,
    Reply,
    build_error_reply,
    get_header,
    remove_headers,
)
from esdupe.proxy.outcomes import find_stored_positions
from esdupe.proxy.relay import fetch_node_list, fetch_reply, is_sniffing_request, stream_request
from esdupe.proxy.throttled_log import ThrottledLog
from esdupe.proxy.writes import WriteRoute, match_write_route

MAX_CONCURRENT_ENRICHMENTS = 8
ENRICH_SECONDS_PER_MB = 1  # added to `enrich_timeout`
FINISH_TIMEOUT_SECONDS = 1  # a look-up that is being retried can hold the assigner's lock for longer


def get_route_label(scope: Scope) -> str:
    return str(scope.get("route_label", "other"))


class ProxyApp:
    """Use it from one event loop."""

    def __init__(self, forwarder: Forwarder, enricher: RequestEnricher, limits: ProxyLimits) -> None:
        self._forwarder, self._enricher, self._limits = forwarder, enricher, limits
        self._admission, self._grants, self._log = Admission(limits), GrantCache(), ThrottledLog()
        # Two pools, as enrichment waits during a pause for the requests in progress to finish.
        self._enrich_pool = ThreadPoolExecutor(MAX_CONCURRENT_ENRICHMENTS, "enrich")
        self._finish_pool = ThreadPoolExecutor(MAX_CONCURRENT_ENRICHMENTS, "finish")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = CallerRequest.from_scope(scope, receive, self._limits.client_timeout)
        try:
            with self._admission.admit_request(request):
                await self._dispatch_request(scope, request, send)
        except RefusalError as error:
            await build_error_reply(error.status, str(error)).send_to(send)
        except UnreachableError as error:
            self._log.log_warning("a request could not be forwarded", error)
            await build_error_reply(502, str(error)).send_to(send)
        except ClientDisconnect:
            await build_error_reply(400, "the request body is incomplete").send_to(send)

    async def close(self) -> None:
        self._enrich_pool.shutdown(wait=False, cancel_futures=True)
        await self._forwarder.close()

    async def _dispatch_request(self, scope: Scope, request: CallerRequest, send: Send) -> None:
        if request.method == "CONNECT" or not self._forwarder.is_valid_target(request.target):
            raise RefusalError(400, "the request target must be a path on the configured server")
        route = match_write_route(request)
        if route and (
            route.is_bulk or await asyncio.to_thread(self._enricher.is_own_name, route.index or "")
        ):
            scope["route_label"] = "bulk" if route.is_bulk else "document"
            await (await self._forward_write(request, route)).send_to(send)
        elif is_sniffing_request(request):
            host, port = get_header(scope["headers"], b"host"), 443 if scope["scheme"] == "https" else 80
            await (await fetch_node_list(self._forwarder, request, host, port)).send_to(send)
        else:
            await stream_request(self._forwarder, request, send)

    async def _forward_write(self, request: CallerRequest, route: WriteRoute) -> Reply:
        """A complete request runs to its end even if the caller disconnects, as it would on the server."""
        send_body = partial(fetch_reply, self._forwarder, request.method, request.target)
        original = await self._admission.read_body(request)
        decoded = await self._admission.decode_body(request, original)
        if not (enrichment := decoded and await self._enrich_body(request, route, decoded)):
            return await send_body(request.headers, original)
        reply = None
        try:
            if enrichment.body is not None:
                reply = await send_body(remove_headers(request.headers, b"content-encoding"), enrichment.body)
            if reply and reply.status == 413:  # nothing was applied, and the original may be small enough
                reply = None
                await asyncio.wrap_future(
                    self._finish_pool.submit(self._enricher.discard_batches, enrichment)
                )
            reply = reply or await send_body(request.headers, original)
            return reply
        finally:
            # Before the reply, so that the caller's next request cannot join a rejected document.
            finished = self._finish_pool.submit(self._finish_request, route, enrichment, reply)
            await asyncio.wait([asyncio.wrap_future(finished)], timeout=FINISH_TIMEOUT_SECONDS)

    async def _enrich_body(self, request: CallerRequest, route: WriteRoute, body: bytes) -> Enrichment | None:
        """Return None after the timeout."""
        loop = asyncio.get_running_loop()

        def send_bulk(target: bytes, headers: Headers, content: bytes) -> Reply:
            reply = fetch_reply(self._forwarder, "POST", target, headers, content)
            return asyncio.run_coroutine_threadsafe(reply, loop).result(self._limits.enrich_timeout)

        def discard_result(future: Future[Enrichment]) -> None:
            if not future.cancelled():
                self._finish_pool.submit(self._enricher.discard_batches, future.result())

        caller = Caller(request.headers, self._grants, send_bulk)
        future = self._enrich_pool.submit(self._enricher.begin_request, route, body, caller)
        timeout = self._limits.enrich_timeout + ENRICH_SECONDS_PER_MB * len(body) / 2**20
        enrichment = None
        try:
            with suppress(TimeoutError):
                enrichment = await asyncio.wait_for(asyncio.wrap_future(future), timeout)
        finally:
            if enrichment is None:
                future.add_done_callback(discard_result)
                self._log.log_warning("enrichment timed out, and is left to the backfill", f"{timeout:.0f} s")
        return enrichment

    def _finish_request(self, route: WriteRoute, enrichment: Enrichment, reply: Reply | None) -> None:
        if reply and enrichment.writes:
            self._enricher.finish_request(
                enrichment, find_stored_positions(route, enrichment.action_count, reply)
            )
        else:
            self._enricher.discard_batches(enrichment)
