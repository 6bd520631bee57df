"""Putting the server together, and its address."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse

from loopdesign.api import Campaign
from loopdesign.domain.errors import InputError, LoopdesignError
from loopdesign.server import forms, pages, robots
from loopdesign.server.guard import Guard, campaign_token
from loopdesign.server.service import Service

MAX_UPLOAD_BYTES = 10 << 20
_LOOPBACK, _EVERY_ADDRESS = ("127.0.0.1", "localhost"), ("0.0.0.0", "")


def create_app(campaign: Campaign, token: str, hosts: Sequence[str]) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.service = Service(campaign)
        yield
        app.state.service.close()

    app = FastAPI(
        title="loopdesign",
        version=version("loopdesign"),
        lifespan=lifespan,
        max_body_size=MAX_UPLOAD_BYTES,
        openapi_url="/api/openapi.json",
        # FastAPI's pages for browsing an API load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        exception_handlers={LoopdesignError: _explain, RequestValidationError: _list_faults},
    )
    for module in (pages, forms, robots):
        app.include_router(module.router)
    app.middleware("http")(Guard(token))
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    return app


async def _explain(request: Request, error: LoopdesignError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422 if isinstance(error, InputError) else 500)


async def _list_faults(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the input, and fails on what Python reads as JSON but cannot write, such as NaN."""
    faults = [{key: fault[key] for key in ("type", "loc", "msg")} for fault in error.errors()]
    return JSONResponse({"detail": faults}, 422)


class Server(uvicorn.Server):
    """Listens from the moment it is made, and answers once `run` is called."""

    def __init__(self, campaign: Campaign, host: str = _LOOPBACK[0], port: int = 0, names: Sequence[str] = ()) -> None:
        if any(character in name for name in names for character in "*:/"):
            raise InputError("--allow-host takes one machine's name or address, without a port or a wildcard.")
        known_as = [*names, *([] if host in _EVERY_ADDRESS else [host])]
        if not known_as:
            raise InputError("Add --allow-host with the name or address by which others will reach this machine.")
        self.token = campaign_token(campaign.folder)
        try:
            self._socket = socket.create_server((host, port))
        except OSError as error:
            raise InputError(f"Cannot listen there: {error.strerror}. Choose another --port or --host.") from None
        self.is_local = self._socket.getsockname()[0].startswith("127.")
        self.address = f"http://{known_as[0]}:{self._socket.getsockname()[1]}"
        app = create_app(campaign, self.token, [*known_as, *_LOOPBACK])
        # An access log would show the token.
        options = uvicorn.Config(app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=3)
        super().__init__(options)

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        super().run([self._socket])
