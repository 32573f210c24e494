"""The way to a server: through which proxy, and trusting which certificates."""

# It would otherwise load on the sending thread, where a fork could catch it half loaded.
import encodings.idna  # noqa: F401
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies

import certifi
import httpx
import truststore

from ..domain.errors import BadInputError


def transport_to(address: str) -> httpx.HTTPTransport:
    """Chooses the proxy and the certificates. httpx's own choice fails on variables that concern other addresses."""
    url = httpx.URL(address)
    proxy = proxy_for(url)
    try:
        return httpx.HTTPTransport(verify=url.scheme == "https" and _trust(), proxy=proxy)
    except (ValueError, httpx.InvalidURL):
        raise BadInputError(
            f"The proxy in {url.scheme.upper()}_PROXY or ALL_PROXY is no http, https or socks5 address; "
            f"correct it, or add {url.host} to NO_PROXY."
        ) from None


def _trust() -> ssl.SSLContext:
    """Trusts the system's store, which has a company's own authority, and certifi's, for a container with no store."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())
    return context


def proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    # A cluster's proxy can't reach this machine's loopback.
    exempt = ["localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").replace(",", " ").split()]
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(_covers(entry.lower(), url) for entry in exempt):
        return None
    return proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, url: httpx.URL) -> bool:
    entry = entry.rpartition("://")[2]
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, port = entry.rpartition(":")
        if port != str(url.port or {"http": 80, "https": 443}.get(url.scheme)):
            return False
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(entry.replace("[", "").replace("]", ""), strict=False)
    return entry == "*" or f".{url.host}".endswith(f".{entry.lstrip('*.')}")
