"""TLS settings: the trusted CAs, a CA that is identified by its fingerprint, and a client certificate."""

import hashlib
import re
import socket
from dataclasses import replace
from typing import NoReturn
lazy import ssl

lazy import certifi

from esdupe.engine.options import ConnectionOptions
from esdupe.errors import InputError


class ProbeError(OSError):
    """The connection that reads the server's certificate chain failed."""


class FingerprintMismatchError(ProbeError):
    """No certificate in the server's chain has the expected fingerprint."""


class TlsSettings:
    """The TLS context for a cluster's nodes. It verifies the chain and the host name on every connection.

    With a fingerprint, it trusts nothing until `load_pinned_ca` has found that certificate, then no other.
    """

    def __init__(self, options: ConnectionOptions) -> None:
        self._options = options
        self._fingerprint = _parse_fingerprint(options.ca_fingerprint) if options.ca_fingerprint else None
        self.needs_pinned_ca = bool(self._fingerprint)
        self.context = self._create_context()
        try:
            if options.ca_file:
                self.context.load_verify_locations(options.ca_file)
            elif not self._fingerprint:
                self.context.load_default_certs()
                self.context.load_verify_locations(certifi.where())
        except OSError as error:
            raise InputError(f"cannot read the CA file {options.ca_file} as PEM: {error.strerror}") from error

    def copy_without_client_certificate(self) -> TlsSettings:
        return TlsSettings(replace(self._options, client_cert=None, client_key=None))

    def load_pinned_ca(self, host: str, port: int, timeout: float) -> None:
        """Trust the certificate in the server's chain that has the fingerprint. Only a handshake is sent."""
        context = self._create_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        try:
            with (
                socket.create_connection((host, port), timeout) as connection,
                context.wrap_socket(connection, server_hostname=host) as tls_connection,
            ):
                chain = tls_connection.get_unverified_chain()
        except OSError as error:
            raise ProbeError from error
        for certificate in chain:
            if hashlib.sha256(certificate).hexdigest() == self._fingerprint:
                self.context.load_verify_locations(cadata=certificate)
                self.needs_pinned_ca = False
                return
        raise FingerprintMismatchError(
            "no certificate that the server presents has the fingerprint `ca_fingerprint`; "
            "check it, or pass `ca_file` if the server does not send its CA"
        )

    def _create_context(self) -> ssl.SSLContext:
        # Not `create_default_context`, whose strict mode rejects a CA without the key usage extension, which
        # Elasticsearch's tools have generated.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if certificate_path := self._options.client_cert:
            try:
                context.load_cert_chain(certificate_path, self._options.client_key, _reject_encrypted_key)
            except OSError as error:
                # The values are omitted, because a caller may have passed the key itself instead of a path.
                raise InputError(
                    "`client_cert` and `client_key` must be PEM files with a certificate and its key: "
                    f"{error.strerror}"
                ) from None
        return context


def _parse_fingerprint(text: str) -> str:
    fingerprint = text.strip().replace(":", "").lower()
    if not re.fullmatch(r"[0-9a-f]{64}", fingerprint):
        raise InputError("`ca_fingerprint` must be a SHA-256 digest: 64 hexadecimal digits, colons optional")
    return fingerprint


def _reject_encrypted_key() -> NoReturn:
    """Replace OpenSSL's password prompt, which would block a service."""
    raise InputError("`client_key` is encrypted: pass a key without a passphrase")
