"""The connection arguments of `connect`, and their defaults from the environment."""

import os
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from esdupe.errors import InputError

type FilePath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)  # a repr would show the credentials
class ConnectionOptions:
    """The arguments of `connect` that apply only to a connection that esdupe configures itself."""

    cloud_id: str | None = None
    api_key: str | None = None
    username: str | None = None
    password: str | None = None
    ca_file: FilePath | None = None
    ca_fingerprint: str | None = None
    client_cert: FilePath | None = None
    client_key: FilePath | None = None
    aws_region: str | None = None
    aws_service: str | None = None

    def list_given_names(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name)]

    def resolve_tls(self) -> Self:
        """Fill the TLS options from the environment. An argument also overrides its alternative there."""
        options = self._fill_from_environment("client_cert", "client_key")
        if not (self.ca_file or self.ca_fingerprint):
            options = options._fill_from_environment("ca_file", "ca_fingerprint")
        if options.ca_file and options.ca_fingerprint:
            raise InputError("pass either `ca_file` or `ca_fingerprint`, not both")
        if options.client_key and not options.client_cert:
            raise InputError("`client_key` requires `client_cert`")
        return options

    def resolve_aws(self, *, has_url_credentials: bool) -> Self:
        """Fill the AWS options from the environment, unless the caller gave other credentials."""
        has_credentials = has_url_credentials or self.api_key or self.username or self.password
        if has_credentials and (self.aws_region or self.aws_service):
            raise InputError("pass either `aws_region` or an API key or password, not both")
        options = self if has_credentials else self._fill_from_environment("aws_region", "aws_service")
        if options.aws_service and not options.aws_region:
            raise InputError("`aws_service` requires `aws_region`")
        return options

    def _fill_from_environment(self, *names: str) -> Self:
        values: dict[str, Any] = {
            name: getattr(self, name) or os.environ.get(f"ESDUPE_{name.upper()}") or None for name in names
        }
        return replace(self, **values)
