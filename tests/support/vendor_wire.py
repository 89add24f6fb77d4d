"""Hands the HTTP requests of vendors' SDKs to an in-process cloud, with no socket between."""

import io
import itertools
import weakref
from urllib.parse import urlsplit

from requests import sessions
from requests.adapters import HTTPAdapter
from urllib3 import HTTPResponse
from werkzeug.test import EnvironBuilder

from hpcplane.sandbox.cloud import vendors

_clouds = weakref.WeakValueDictionary()
_numbers = itertools.count(1)
_send_for_real = HTTPAdapter.send


def endpoint_of(cloud):
    """A loopback address, never opened, at which the SDKs reach this cloud."""
    number = next(_numbers)
    host = f"127.1.{number // 250 % 250}.{number % 250 + 1}:1"
    _clouds[host] = cloud
    HTTPAdapter.send = _send
    # Tests use no proxy, and looking for one takes a fifth of their time.
    sessions.get_environ_proxies = lambda *_, **__: {}
    return f"http://{host}"


def _send(adapter, request, *arguments, **options):
    url = urlsplit(request.url)
    if url.netloc not in _clouds:
        return _send_for_real(adapter, request, *arguments, **options)
    body = request.body.read() if hasattr(request.body, "read") else request.body
    incoming = EnvironBuilder(
        url.path,
        base_url=f"http://{url.netloc}",
        query_string=url.query,
        method=request.method,
        headers=list(request.headers.items()),
        data=body,
    ).get_request()
    incoming.get_data()
    answer = vendors.answer(_clouds[url.netloc], incoming)
    assert answer is not None, f"No stand-in answers {request.method} {url.path}"
    raw = HTTPResponse(
        io.BytesIO(answer.get_data()),
        dict(answer.headers),
        answer.status_code,
        preload_content=False,
    )
    return adapter.build_response(request, raw)
