"""A loopback proxy in front of a real server that records requests and injects faults.

with Proxy(url) as proxy:
    proxy.inject(respond_with_error(429), "_bulk", times=2)
    proxy.inject(drop_response, "_bulk", times=None, probability=0.1)
    proxy.inject(run_before(edit_document), "_bulk")

A fault takes the request and `forward(body)`. It returns a status and a body, or None to close the
connection. Leaving the `with` block raises AssertionError if an injected fault never fired.
"""

import json
import random
import threading
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

_ERROR_TYPES = {429: "es_rejected_execution_exception", 503: "unavailable_shards_exception"}


@dataclass(frozen=True)
class RecordedRequest:
    method: str
    target: str
    headers: dict
    body: bytes


@dataclass
class FaultRule:
    fault: object
    match: object
    times: int | None
    skip: int
    probability: float
    fire_count: int = 0


class Proxy:
    def __init__(self, upstream, seed=0):
        self.requests = []
        self._upstream = upstream
        self._rules = []
        self._injected_rules = []  # includes the rules that `clear` has removed
        self._rng = random.Random(seed)
        self._lock = threading.Lock()
        self._pool = urllib3.PoolManager(maxsize=32, retries=False)
        self._http_server = _ProxyServer(("127.0.0.1", 0), _ProxyHandler)
        self._http_server.proxy = self
        self.url = f"http://127.0.0.1:{self._http_server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http_server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, error_type, *_):
        self._http_server.shutdown()
        self._http_server.server_close()
        self._pool.clear()
        unfired_rules = [rule for rule in self._injected_rules if not rule.fire_count]
        assert error_type or not unfired_rules, f"injected faults never fired: {unfired_rules}"

    def inject(self, fault, match="", *, times=1, skip=0, probability=1.0):
        """Add a rule and return it. A request gets the fault of the first rule that fires.

        `match` is a substring of "METHOD /target", or a predicate on the request. The first `skip` matching
        requests are forwarded unchanged. `times=None` sets no limit.
        """
        rule = FaultRule(fault, match, times, skip, probability)
        self._rules.append(rule)
        self._injected_rules.append(rule)
        return rule

    def clear(self):
        self._rules = []

    def handle_request(self, request):
        def forward(body=request.body):
            response = self._pool.request(
                request.method, self._upstream + request.target, body=body or None, headers=request.headers
            )
            return response.status, response.data

        with self._lock:
            self.requests.append(request)
            rule = next((rule for rule in self._rules if self._try_fire(rule, request)), None)
        try:
            return rule.fault(request, forward) if rule else forward()
        except urllib3.exceptions.HTTPError:  # the server is down
            return None

    def _try_fire(self, rule, request):
        """Return whether `rule` fires for `request`, and update its counters."""
        request_line = f"{request.method} {request.target}"
        is_match = rule.match(request) if callable(rule.match) else rule.match in request_line
        if not is_match or rule.fire_count == rule.times:
            return False
        rule.skip -= 1
        if rule.skip >= 0 or self._rng.random() >= rule.probability:
            return False
        rule.fire_count += 1
        return True


class _ProxyServer(ThreadingHTTPServer):
    request_queue_size = 128


class _ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay_request(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        for name in ("host", "content-length", "accept-encoding"):
            headers.pop(name, None)
        request = RecordedRequest(self.command, self.path, headers, body)
        response = self.server.proxy.handle_request(request) if len(body) == length else None
        if response is None:
            self.close_connection = True
            return
        status, response_body = response
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(response_body)))
        self.send_header("x-elastic-product", "Elasticsearch")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response_body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = relay_request

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # the client was killed, or timed out
            self.close_connection = True

    def log_message(self, *_):
        pass


def _build_error(status):
    return {"type": _ERROR_TYPES.get(status, "injected_exception"), "reason": f"injected {status}"}


def respond_with_error(status):
    """Return a fault that responds with `status` and does not forward the request."""
    body = b"" if status == 413 else json.dumps({"error": _build_error(status), "status": status}).encode()
    return lambda request, forward: (status, body)


def drop_response(request, forward):
    """Close the connection after the server has applied the request."""
    forward()


def run_before(callback):
    """Return a fault that calls `callback(request)`, then forwards the request."""

    def apply_fault(request, forward):
        callback(request)
        return forward()

    return apply_fault


def combine_faults(outer, inner):
    """Return a fault that applies `outer` around `inner`."""
    return lambda request, forward: outer(request, lambda body: inner(replace(request, body=body), forward))


def fail_shard(request, forward):
    """Report one failed shard in a search response."""
    response = json.loads(forward()[1])
    failure = {"shard": 0, "reason": {"type": "injected_exception", "reason": "injected shard failure"}}
    shards = response["_shards"]
    shards |= {"successful": shards["total"] - 1, "failed": 1, "failures": [failure]}
    return 200, json.dumps(response).encode()


def mark_timed_out(request, forward):
    """Set `timed_out` in a search response."""
    return 200, json.dumps(json.loads(forward()[1]) | {"timed_out": True}).encode()


def reject_items(selector, status=429, seed=0):
    """Return a fault that removes the selected actions from a bulk request and reports them as rejected.

    `selector` is a probability, a collection of ids, or a predicate on an action's position and id.
    """
    rng = random.Random(seed)

    def is_rejected(position, document_id):
        if callable(selector):
            return selector(position, document_id)
        return rng.random() < selector if isinstance(selector, float) else document_id in selector

    def apply_fault(request, forward):
        lines, forwarded_actions, items = iter(request.body.splitlines(keepends=True)), [], []
        for position, header in enumerate(lines):
            ((operation, metadata),) = json.loads(header).items()
            action = header if operation == "delete" else header + next(lines)
            if is_rejected(position, metadata.get("_id")):
                items.append({operation: {"status": status, "error": _build_error(status)}})
            else:
                items.append(None)
                forwarded_actions.append(action)
        if len(forwarded_actions) == len(items):
            return forward()
        upstream_status, response = (
            forward(b"".join(forwarded_actions)) if forwarded_actions else (200, b'{"items": []}')
        )
        if upstream_status != 200:
            return upstream_status, response
        applied_items = iter(json.loads(response)["items"])
        items = [item or next(applied_items) for item in items]
        return 200, json.dumps({"errors": True, "items": items}).encode()

    return apply_fault
