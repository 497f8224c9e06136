"""Adds the operator's credentials to setup's requests, so that they never enter a sandbox.

For an HTTPS index, the proxy terminates TLS with a certificate that only that one setup run trusts.
"""

import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import SplitResult, unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from app.sandbox.upstream_proxy import format_basic_auth
from app.settings.sections.sandbox import IndexCredential

READ_METHODS = ("GET", "HEAD")  # Setup may download with the credentials, but never publish.
CERTIFICATE_LIFETIME = timedelta(days=30)
AUTHORITY_NAME = x509.Name.from_rfc4514_string("CN=Janitor setup proxy")


class IndexAuthenticator:
    def __init__(self, credentials: Sequence[IndexCredential], ca_bundle: Path | None) -> None:
        self._credentials = sorted(credentials, key=lambda entry: len(entry.url), reverse=True)
        self._ca_bundle = ca_bundle
        origins = (_get_origin(urlsplit(credential.url)) for credential in credentials)
        self._tls_endpoints = {(host, port) for scheme, host, port in origins if scheme == "https"}
        self._key = ec.generate_private_key(ec.SECP256R1())

    def terminates_tls(self, host: str, port: int) -> bool:
        return (host, port) in self._tls_endpoints

    def get_authorization(self, method: str, url: str) -> str | None:
        """Return the `Authorization` header for a request, if it reads from a configured index."""
        target = urlsplit(url)
        path = unquote(target.path).replace("\\", "/")
        leaves_prefix = any(segment.startswith("..") for segment in path.split("/"))
        if method not in READ_METHODS or leaves_prefix:
            return None
        for credential in self._credentials:
            index = urlsplit(credential.url)
            prefix = f"{unquote(index.path).rstrip('/')}/"
            if _get_origin(index) == _get_origin(target) and f"{path}/".startswith(prefix):
                if credential.username is None:
                    return f"Bearer {credential.get_secret()}"
                return format_basic_auth(credential.username, credential.get_secret())
        return None

    def build_ca_bundle(self) -> bytes:
        """Return the CA certificates that setup trusts: `_ca_bundle`, and this run's CA."""
        usual_authorities = self._ca_bundle.read_bytes() if self._ca_bundle else b""
        return b"\n".join([usual_authorities, self._authority_pem])

    @cached_property
    def client_context(self) -> ssl.SSLContext:
        """Verifies the index's own certificate."""
        context = ssl.create_default_context(cafile=self._ca_bundle)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many private CAs fail this check.
        return context

    @cached_property
    def server_context(self) -> ssl.SSLContext:
        """Presents a certificate for the configured hosts to the sandbox."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [_build_subject_name(host) for host, _ in self._tls_endpoints]
        certificate = self._sign_certificate(
            x509.Name.from_rfc4514_string("CN=Package index"),
            key,
            x509.SubjectAlternativeName(names),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        key_pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with NamedTemporaryFile(buffering=0) as file:
            file.write(key_pem + certificate)
            context.load_cert_chain(file.name)
        return context

    @cached_property
    def _authority_pem(self) -> bytes:
        key_usage = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        return self._sign_certificate(
            AUTHORITY_NAME,
            self._key,
            x509.BasicConstraints(ca=True, path_length=0),
            x509.SubjectKeyIdentifier.from_public_key(self._key.public_key()),
            key_usage,
        )

    def _sign_certificate(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        issued_at = datetime.now(UTC) - timedelta(minutes=1)
        builder = x509.CertificateBuilder(
            issuer_name=AUTHORITY_NAME,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=issued_at,
            not_valid_after=issued_at + CERTIFICATE_LIFETIME,
        )
        for extension in extensions:
            is_critical = isinstance(extension, x509.BasicConstraints)
            builder = builder.add_extension(extension, critical=is_critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _get_origin(url: SplitResult) -> tuple[str, str, int]:
    default_port = 80 if url.scheme == "http" else 443
    return url.scheme, url.hostname or "", url.port or default_port


def _build_subject_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
