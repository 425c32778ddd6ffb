"""The options that select the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from esdupe.cli.options import create_option_factory
from esdupe.cli.output import print_request
lazy from esdupe import Index
lazy from esdupe.engine import Engine, connect

_server_option = create_option_factory("Server")


@dataclass(frozen=True, repr=False)  # a repr would show the credentials
class ServerOptions:
    url: Annotated[
        str | None,
        _server_option(
            help="One URL, or several separated by commas. Default: ESDUPE_URL, or localhost:9200."
        ),
    ] = None
    cloud_id: Annotated[
        str | None, _server_option(help="An Elastic Cloud id, instead of a URL. Default: ESDUPE_CLOUD_ID.")
    ] = None
    api_key: Annotated[
        str | None, _server_option(help="An API key. Prefer ESDUPE_API_KEY, which other users cannot see.")
    ] = None
    username: Annotated[
        str | None, _server_option(help="For basic authentication. Default: ESDUPE_USERNAME.")
    ] = None
    password: Annotated[
        str | None, _server_option(help="Its password. Prefer ESDUPE_PASSWORD, which other users cannot see.")
    ] = None
    ca_file: Annotated[
        Path | None,
        _server_option(help="The certificate authority to trust, as PEM. Default: ESDUPE_CA_FILE."),
    ] = None
    ca_fingerprint: Annotated[
        str | None, _server_option(help="Its SHA-256 fingerprint, instead. Default: ESDUPE_CA_FINGERPRINT.")
    ] = None
    client_cert: Annotated[
        Path | None, _server_option(help="A client certificate, as PEM. Default: ESDUPE_CLIENT_CERT.")
    ] = None
    client_key: Annotated[
        Path | None, _server_option(help="Its private key, as PEM. Default: ESDUPE_CLIENT_KEY.")
    ] = None
    aws_region: Annotated[
        str | None, _server_option(help="Sign requests for this AWS region. Default: ESDUPE_AWS_REGION.")
    ] = None
    aws_service: Annotated[
        str | None, _server_option(help="The AWS service, es or aoss. Default: ESDUPE_AWS_SERVICE, or es.")
    ] = None

    def connect(self, show_query: bool = False, **timeouts: Any) -> Engine:
        engine = connect(
            self.url,
            cloud_id=self.cloud_id,
            api_key=self.api_key,
            username=self.username,
            password=self.password,
            ca_file=self.ca_file,
            ca_fingerprint=self.ca_fingerprint,
            client_cert=self.client_cert,
            client_key=self.client_key,
            aws_region=self.aws_region,
            aws_service=self.aws_service,
            **timeouts,
        )
        if show_query:
            engine.on_request = print_request
        return engine

    @contextmanager
    def open_index(self, name: str, show_query: bool = False, **settings: Any) -> Iterator[Index]:
        with self.connect(show_query) as engine:
            yield Index(engine, name, **settings)
