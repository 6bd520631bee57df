"""The pages: the desk, with all that awaits a person, and each batch's report with its decisions."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader

from loopdesign.api import Campaign
from loopdesign.domain.records import UNSENT, Experiment, Status, show_value
from loopdesign.domain.spec import Spec
from loopdesign.report.display import Prediction, Shown, predictions
from loopdesign.report.pages import render, templates
from loopdesign.server.guard import cookie_name
from loopdesign.server.service import Served, Service
from loopdesign.tables.writer import printed

router = APIRouter(include_in_schema=False)
MOST_ROWS, _MOST_DECISIONS = 200, 30


@cache
def _templates() -> Environment:
    loaders = [PackageLoader("loopdesign.server"), PackageLoader("loopdesign.report")]
    return templates().overlay(loader=ChoiceLoader(loaders))


def remembered(request: Request, what: str) -> str:
    return unquote(request.cookies.get(cookie_name(request, what), ""))


def _predicted(spec: Spec, experiment: Experiment) -> dict[str, Prediction]:
    stored = (experiment.forecast or {}).get("results", {})
    return predictions(spec, {name: stored[name] for name in spec.results if name in stored})


def _cells(spec: Spec, experiment: Experiment) -> dict[str, str]:
    return {name: show_value(printed(spec, name, experiment.planned.get(name))) for name in spec.parameters}


def _today(request: Request, campaign: Campaign, batch: int | None, typed: Mapping[str, Any]) -> dict[str, Any]:
    """What the forms of both pages need. `typed` has a refused form's fields, so that none has to be typed again."""
    outstanding = [e for e in campaign.outstanding() if batch in (None, e.batch)]
    spec = campaign.spec
    unsent = [e for e in outstanding if e.status(spec.results) in UNSENT][:MOST_ROWS]
    return {
        "spec": spec,
        "back": batch or "",
        "typed": typed,
        "unsent": unsent,
        "held": [e.id for e in unsent if e.status(spec.results) == Status.IN_REVIEW],
        "sent": [e for e in outstanding if e.status(spec.results) not in UNSENT],
        "notice": remembered(request, "notice"),
        "shown": partial(Shown.of, spec),
        "predicted": partial(_predicted, spec),
        "cells": partial(_cells, spec),
    }


def _respond(request: Request, service: Service, html: str, status: int = 200) -> HTMLResponse:
    response = HTMLResponse(html.encode(errors="replace"), status)
    # The page reloads itself after a step, and the notice should still be there to read.
    if not service.stepping:
        response.delete_cookie(cookie_name(request, "notice"))
    return response


def desk_page(request: Request, service: Service, error: str = "", typed: Mapping[str, Any] = {}) -> HTMLResponse:
    with service.campaign() as campaign:
        today = _today(request, campaign, None, typed)
        html = (
            _templates()
            .get_template("desk.html")
            .render(
                today=today,
                status=campaign.status(),
                decisions=campaign.decisions().tail(_MOST_DECISIONS).to_dict("records")[::-1],
                sheets=[name for name in _sheets(service) if any(e.receipt == f"outbox/{name}" for e in today["sent"])],
                stepping=service.stepping,
                errors=error.splitlines() or service.problems,
                name=remembered(request, "name"),
                most_rows=MOST_ROWS,
            )
        )
        return _respond(request, service, html, 422 if error else 200)


@router.get("/")
def desk(request: Request, service: Served) -> HTMLResponse:
    return desk_page(request, service)


@router.get("/batches/{batch}")
def report(request: Request, service: Served, batch: int) -> HTMLResponse:
    with service.campaign() as campaign:
        if not 1 <= batch <= campaign.status()["batches"]:
            raise HTTPException(404, f"There is no batch {batch}.")
    facts = service.report_facts(batch)
    with service.campaign() as campaign:
        decisions = campaign.decisions()
        extra = {"today": _today(request, campaign, batch, {}), "decisions": decisions.to_dict("records")}
        return _respond(request, service, render(_templates().get_template("review.html"), facts | extra))


def _sheets(service: Service) -> dict[str, Path]:
    return {path.name: path for path in sorted((service.folder / "outbox").glob("*")) if path.is_file()}


@router.get("/outbox/{name}")
def run_sheet(service: Served, name: str) -> FileResponse:
    if (path := _sheets(service).get(name)) is None:
        raise HTTPException(404, "The outbox has no such file.")
    return FileResponse(path, filename=name)
