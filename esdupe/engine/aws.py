"""AWS Signature Version 4, through botocore, which the optional extra `aws` installs."""

import hashlib
import re
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

lazy from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
lazy from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]
lazy from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
lazy from botocore.session import Session  # type: ignore[import-untyped]

from esdupe.engine.pools import ProcessLocal
from esdupe.errors import InputError, UnreachableError


class AwsSigner:
    """Signs requests with the credentials of botocore's default chain, which refreshes temporary ones."""

    def __init__(self, region: str, service: str) -> None:
        if not find_spec("botocore"):
            raise InputError("`aws_region` requires botocore: install esdupe[aws]")
        for name, value, example in (("aws_region", region, "eu-west-1"), ("aws_service", service, "es")):
            if not re.fullmatch(r"[a-z0-9-]+", value):
                raise InputError(f"`{name}` must be a name such as {example}")
        self._region, self._service = region, service
        self._session = ProcessLocal[Any](Session)

    def sign_request(
        self, method: str, origin: str, target: str, body: bytes | None
    ) -> tuple[str, dict[str, str]]:
        """Return the target to send and the headers that sign it. Fetching credentials may block."""
        url_path, _, query = target.partition("?")
        if query:  # botocore signs the query as it is, but AWS verifies its strict percent-encoding
            target = f"{url_path}?{urlencode(parse_qsl(query, keep_blank_values=True), quote_via=quote)}"
        headers = {"x-amz-content-sha256": hashlib.sha256(body or b"").hexdigest()}
        request = AWSRequest(method, origin + target, headers, body)
        SigV4Auth(self._fetch_credentials(), self._service, self._region).add_auth(request)
        return target, dict(request.headers)

    def _fetch_credentials(self) -> Any:
        try:
            credentials = self._session.get_value().get_credentials()
            if credentials:
                return credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            # The message is omitted, because it may quote the output of a credential process.
            raise UnreachableError(
                f"cannot load the AWS credentials ({type(error).__name__}): check the AWS configuration"
            ) from None
        raise InputError(
            "found no AWS credentials: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
