"""Who may ask: the token, or without one, only this machine's programs and the server's page."""

import hmac
import ipaddress
import logging
import os
import re
import secrets
import time
from pathlib import Path

from starlette.datastructures import Headers, QueryParams
from starlette.exceptions import HTTPException

from metric_learning.config.server import TOKEN_VARIABLE
from metric_learning.errors import InputError

logger = logging.getLogger(__name__)
_HOW_TO_MAKE = "python -c 'import secrets; print(secrets.token_urlsafe())' makes one."
_SHORT_TOKEN = 16  # characters
DOWNLOADS = ("/v1/images.zip", "/v1/images.csv")
_PASS_SECONDS = 60  # a download starts at once, and the pass stays in a proxy's log
_PROXY_HEADER = re.compile(r"(x-)?forwarded(-.+)?|via|x-real-ip|.+-(client|connecting)-ip")


def read_token(file: Path | None) -> str | None:
    try:
        token = file.read_text("utf-8-sig", "replace") if file else os.environ.get(TOKEN_VARIABLE)
    except OSError as error:
        raise InputError(f"--token_file {file} cannot be read ({error.strerror}).") from None
    if token is None:
        return None
    token = token.strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"{file or TOKEN_VARIABLE} must hold the token alone, in ASCII and without spaces.\n"
            + _HOW_TO_MAKE
        )
    if len(token) < _SHORT_TOKEN:
        logger.warning("the token is short enough to be guessed. %s", _HOW_TO_MAKE)
    return token


def require_token_beyond_loopback(address: str, token: str | None) -> None:
    if token is None and not is_loopback(address):
        raise InputError(
            f"other machines can reach {address}, so the server needs a token. Put one in "
            f"{TOKEN_VARIABLE}, or in a file named by --token_file.\n{_HOW_TO_MAKE}"
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_token(headers: Headers, token: str) -> None:
    scheme, _, sent = headers.get("authorization", "").partition(" ")
    right = secrets.compare_digest(sent.strip().encode(), token.encode())
    if scheme.lower() != "bearer" or not right:
        message = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def download_pass(token: str, until: str = "") -> dict[str, str]:
    """A browser's download cannot send a header. For a moment, this query stands for the token."""
    until = until or str(int(time.time()) + _PASS_SECONDS)
    signature = hmac.new(token.encode(), f"download until {until}".encode(), "sha256").hexdigest()
    return {"until": until, "signature": signature}


def has_pass(query: QueryParams, token: str) -> bool:
    until = query.get("until", "")
    if not re.fullmatch(r"[0-9]{1,12}", until) or int(until) < time.time():
        return False
    right = download_pass(token, until)["signature"]
    return secrets.compare_digest(query.get("signature", "").encode(), right.encode())


def check_local(headers: Headers, http_version: str) -> None:
    """A page elsewhere shows in Origin, or in Host if it pointed its own name at this machine."""
    signs = [f"the header {name}" for name in headers if _PROXY_HEADER.fullmatch(name)]
    if http_version == "1.0":  # the only trace that a bare proxy_pass of nginx leaves
        signs.append("HTTP/1.0")
    if signs:
        raise HTTPException(
            403,
            f"This request seems to come through a proxy, since it uses {signs[0]}. "
            "Behind a proxy, the server needs a token.",
        )
    host = headers.get("host", "").lower()
    if not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
        raise HTTPException(
            403,
            "The Host header names another machine. Ask for localhost, or give the server a token.",
        )
    if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        raise HTTPException(403, "The Origin header names another site, which may not ask here.")
