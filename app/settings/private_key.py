"""Parses the App's private key from the formats in which users paste it."""

import base64
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

REMEDY = (
    "Generate a private key on the App's settings page, then give the whole .pem file: "
    "as it is, with \\n for line breaks, in base64, or by its path in JANITOR_PRIVATE_KEY_FILE."
)
PEM_BLOCK = re.compile(r"-----BEGIN ([A-Z ]+)-----(.*?)-----END \1-----", re.DOTALL)


def normalise_private_key(raw_key: str) -> str:
    """Return `raw_key` as canonical PEM. Raise a ValueError that never quotes the key."""
    text = re.sub(r"\\+[rn]", "\n", raw_key)
    if text.strip("\"'").endswith(".pem"):
        raise ValueError("looks like a path. Put the path in JANITOR_PRIVATE_KEY_FILE instead.")
    try:
        label, der = _decode_key(text)
        key = serialization.load_der_private_key(der, password=None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise ValueError(f"{_describe_invalid_key(text)}. {REMEDY}") from None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError(f"is not an RSA key, which is what GitHub issues. {REMEDY}")
    formats = serialization.PrivateFormat
    key_format = formats.PKCS8 if label == "PRIVATE KEY" else formats.TraditionalOpenSSL
    return key.private_bytes(
        serialization.Encoding.PEM, key_format, serialization.NoEncryption()
    ).decode()


def _decode_key(text: str) -> tuple[str, bytes]:
    """Return the PEM label and DER bytes. Base64 decoding skips quotes and whitespace."""
    if "-----BEGIN" not in text:
        decoded = base64.b64decode(text.encode() + b"==")
        return _decode_key(decoded.decode()) if b"-----BEGIN" in decoded else ("", decoded)
    if not (match := PEM_BLOCK.search(text)):
        raise ValueError
    return match[1], base64.b64decode(match[2].encode())


def _describe_invalid_key(text: str) -> str:
    if "PUBLIC KEY" in text or "CERTIFICATE" in text:
        return "is a public key or a certificate, not a private key"
    if "ENCRYPTED" in text:
        return "is encrypted with a passphrase"
    if "OPENSSH" in text:
        return "is an SSH key, not the App's key"
    if "-----BEGIN" in text and not PEM_BLOCK.search(text):
        return "is truncated: it has no END line"
    return "is not a private key"
