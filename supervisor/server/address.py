"""Where a client reached us, which behind a proxy is not where we listen."""

import re

from starlette.requests import Request

from supervisor.settings.schema import Settings


def public_address(settings: Settings, request: Request) -> str:
    """With any path prefix, and no slash at the end."""

    def forwarded(name: str, pattern: str) -> str:
        value = request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()
        return value if re.fullmatch(pattern, value) else ""

    if settings.server.public_url:
        return settings.server.public_url
    scheme = forwarded("proto", "https?") or request.url.scheme
    host = forwarded("host", r"[\w.:\[\]-]+") or request.url.netloc
    prefix = forwarded("prefix", r"/[\w./~-]*").rstrip("/")
    return f"{scheme}://{host}{prefix}{request.scope.get('root_path', '')}"
