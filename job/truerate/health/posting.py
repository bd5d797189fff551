"""One HTTP post, that ends in time and leaks no secret."""

from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPException
from urllib import request
from urllib.parse import unquote, urlsplit

from truerate.errors import TruerateError
from truerate.settings import Settings
from truerate.warehouse.faults import Passing
from truerate.warehouse.waits import Watchdog

SECONDS = 10


class NotSent(TruerateError):
    """It never fails a night."""


def is_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def post(settings: Settings, url: str, body: bytes, headers: Mapping[str, str]) -> None:
    """Raise unless the address itself answers 2xx. A redirect would be followed without `body`."""
    seconds = min(SECONDS, settings.timeout_seconds)
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)

    def send() -> None:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        message = request.Request(parts._replace(netloc=host).geturl(), body, dict(headers))
        if login:
            message.add_header(
                "Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}"
            )
        with opener.open(message, timeout=seconds) as response:
            if not 200 <= response.status < 300:
                raise OSError(f"it answered {response.status} {response.reason}")

    try:
        Watchdog(seconds).run(send)  # the socket's own timeout would not end an answer that drips
    except (HTTPException, OSError, Passing, ValueError) as error:
        raise NotSent(settings.secrets().redact(str(error))) from None
