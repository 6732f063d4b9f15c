"""Connections to object stores and web servers, and requests that are tried again."""

import base64
import functools
import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from specflow.errors import InputError, MissingFileError, OptionError, TransferError

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 32
_ATTEMPTS = 3  # obstore repeats a request that is turned down, but not every reply that is cut.
_RETRIES: Any = {"max_retries": 4, "backoff": {"init_backoff": timedelta(milliseconds=50)}}
_CLIENT = {"allow_http": True, "connect_timeout": "10s", "read_timeout": "60s", "timeout": "1h"}
_STATUS = re.compile(r"status code: (\d{3})")


class RangeRefused(InputError):
    """The server does not send the part of a file that was asked for."""


class AccessRefused(InputError):
    """The server wants other credentials."""


@functools.lru_cache(256)
def connect(origin: str, login: str, query: str) -> Any:
    """The store behind `scheme://host`. Each process finds its own credentials."""
    client: Any = dict(_CLIENT)
    try:
        from obstore.store import HTTPStore, from_url

        settings = _aws_settings() if origin.startswith("s3:") else {}
    except ImportError:
        raise OptionError("a URL needs pip install 'specflow-imaging[remote]'") from None
    if not origin.startswith("http"):
        return from_url(origin, client_options=client, retry_config=_RETRIES, **settings)
    if login:
        basic = base64.b64encode(unquote_to_bytes(login)).decode()
        client["default_headers"] = {"Authorization": f"Basic {basic}"}
    address = f"{origin}/?{query}" if query else origin
    return HTTPStore(address, client_options=client, retry_config=_RETRIES)


def _aws_settings() -> dict[str, Any]:
    """obstore reads the environment itself. Profiles, single sign-on and roles take botocore."""
    if os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "1"):
        return {"skip_signature": True}
    if "AWS_ACCESS_KEY_ID" in os.environ:
        return {}
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = Session()
        found, profile = session.get_credentials(), session.get_scoped_config()
    except (BotoCoreError, ClientError) as error:
        raise OptionError(
            f"the AWS configuration cannot be used ({type(error).__name__}); "
            "check AWS_PROFILE and the files in ~/.aws"
        ) from None

    def credentials() -> dict[str, Any]:
        now = found.get_frozen_credentials()  # botocore renews those that are about to end.
        keys = {"access_key_id": now.access_key, "secret_access_key": now.secret_key}
        return keys | {"token": now.token, "expires_at": datetime.now(UTC) + timedelta(minutes=9)}

    settings = {
        name: os.environ.get(f"AWS_{key.upper()}") or profile[key]
        for name, key in (("region", "region"), ("endpoint", "endpoint_url"))
        if key in profile
    }
    return settings | ({"credential_provider": credentials} if found else {"skip_signature": True})


def attempt(url: str, request: Callable[[], T]) -> T:
    """The result of a request. obstore's own messages are never shown: they quote signatures."""
    for _ in range(_ATTEMPTS):
        try:
            return request()
        except (InputError, OptionError, MemoryError):
            raise
        except Exception as error:
            failure = _explained(url, error)
        if not isinstance(failure, TransferError):
            break
    raise failure


def _explained(url: str, error: Exception) -> Exception:
    text, kind = str(error), type(error).__name__
    status = int(found[1]) if (found := _STATUS.search(text)) else 0
    if isinstance(error, FileNotFoundError) or status == 404:
        return MissingFileError(f"{url} does not exist; check the URL")
    if status in (401, 403) or kind in ("PermissionDeniedError", "UnauthenticatedError"):
        return AccessRefused(
            f"access to {url} is refused; check the URL, and that your credentials or its "
            "signature allow this and have not expired"
        )
    if status == 416 or "RangeNotSupported" in text or "NotPartial" in text:
        return RangeRefused(f"the server sends no parts of {url}; download it, and give its path")
    if "redirect without LOCATION" in text:
        return InputError(f"{url} is in another region; set AWS_REGION to that of the bucket")
    if "azure" in text.lower() and "Account must be specified" in text:
        return OptionError(f"{url} needs an account; set AZURE_STORAGE_ACCOUNT_NAME")
    if 400 <= status < 500 and status not in (408, 429):
        return InputError(f"the server answers {status} for {url}; check the URL and the region")
    cause = f"the server answers {status}" if status else "no whole answer came"
    return TransferError(f"cannot reach {url}: {cause}; check the URL and the connection")


def concurrently(request: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`[request(item) for item in items]`, with many waiting for the network at once."""
    listed = list(items)
    if len(listed) < 2:
        return [request(item) for item in listed]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(request, listed))
