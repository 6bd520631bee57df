"""Who gets in: those with the token, and in a browser only from the server's own pages."""

import os
import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from loopdesign.domain.errors import InputError

TOKEN_VARIABLE = "LOOPDESIGN_TOKEN"
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    # With "no-referrer" a browser would hide the Origin of the pages' own forms.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def campaign_token(folder: Path) -> str:
    """Kept in the folder, so that robots and bookmarks outlast a restart."""
    path = folder / ".loopdesign" / "token"
    source, token = TOKEN_VARIABLE, os.environ.get(TOKEN_VARIABLE)
    if token is None:
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(32), encoding="ascii")
        source, token = str(path), path.read_text(encoding="ascii", errors="replace").strip()
    if not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise InputError(f"{source}: expected a token of 16 or more letters, digits, - or _. Mend it, or remove it.")
    return token


def cookie_name(request: Request, what: str) -> str:
    """Cookies are shared between ports, and two campaigns may be served at once."""
    return f"loopdesign-{what}-{request.url.port or 0}"


class Guard:
    def __init__(self, token: str) -> None:
        self._token = token

    async def __call__(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._intercept(request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), self._token.encode())

    def _intercept(self, request: Request) -> Response | None:
        origin, host = request.headers.get("origin"), request.headers["host"]
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return _refusal(403, "This request came from another site's page.")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_token(bearer):
            return None
        reading, cookie = request.method == "GET", cookie_name(request, "token")
        if reading and self._is_token(request.query_params.get("token")):
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return welcome
        if not self._is_token(request.cookies.get(cookie)):
            how = "Open the address that `loopdesign serve` printed, or send the header Authorization: Bearer TOKEN."
            return _refusal(401, f"The token is missing or wrong. {how}")
        # A browser sends the cookie whichever page asks it to.
        return None if reading or origin else _refusal(403, "A change from a browser must name its Origin.")


def _refusal(status: int, why: str) -> Response:
    return JSONResponse({"detail": why}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
