"""What the pages' forms do. Each leads back to a page, with a notice or with why nothing was changed."""

import re
import shutil
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData, UploadFile

from loopdesign.api import Campaign
from loopdesign.domain.errors import InputError, LoopdesignError, counted
from loopdesign.loop.intake import Intake
from loopdesign.loop.reading import answers_table
from loopdesign.server.guard import cookie_name
from loopdesign.server.pages import MOST_ROWS, desk_page, remembered
from loopdesign.server.service import Served, Service

router = APIRouter(include_in_schema=False)
_MOST_FIELDS, _LONGEST_COOKIE, _A_YEAR = 100 * MOST_ROWS, 3000, 365 * 86400


@dataclass
class Form:
    request: Request
    service: Service
    fields: FormData

    @property
    def who(self) -> str:
        return remembered(self.request, "name")

    def text(self, name: str) -> str:
        return str(self.fields.get(name, "")).strip()

    def under(self, prefix: str) -> dict[str, str]:
        """The fields named "PREFIX NAME" that were filled in, by name."""
        names = [name for name in self.fields if name.startswith(f"{prefix} ") and self.text(name)]
        return {name.removeprefix(f"{prefix} "): self.text(name) for name in names}

    def way_back(self) -> str:
        """The proposal on the page that the form was on. Only the desk follows a step."""
        if self.service.stepping:
            return "/"
        page = f"/batches/{quote(self.text('back'), safe='')}" if self.text("back") else "/"
        return "#".join([page, *self.text("id").split()[:1]])

    def remember(self, response: Response, what: str, text: str, seconds: int) -> None:
        cookie = cookie_name(self.request, what)
        response.set_cookie(cookie, quote(text, errors="replace")[:_LONGEST_COOKIE], seconds, httponly=True)


async def _form(request: Request, service: Served) -> AsyncIterator[Form]:
    async with request.form(max_files=1, max_fields=_MOST_FIELDS) as fields:
        yield Form(request, service, fields)


Posted = Annotated[Form, Depends(_form)]
Action = Callable[[Form], str]


def _posted_to(path: str) -> Callable[[Action], Action]:
    """An action returns the notice to show, or raises."""

    def register(action: Action) -> Action:
        @router.post(path)
        def answer(form: Posted) -> Response:
            try:
                notice = action(form)
            except LoopdesignError as error:
                return desk_page(form.request, form.service, str(error), {**form.fields, "form": path})
            response = RedirectResponse(form.way_back(), 303)
            form.remember(response, "notice", notice, 600)
            return response

        return action

    return register


def _decided(form: Form, campaign: Campaign, verb: str, ids: list[str]) -> str:
    # A batch goes out whole, and its rejected proposals are replaced together.
    if campaign.awaiting_review().empty:
        form.service.step()
    return f"{verb} {ids[0] if len(ids) == 1 else counted(len(ids), 'experiment')}."


@_posted_to("/approve")
def approve(form: Form) -> str:
    """The form names what its page showed, so that nothing is approved unseen."""
    with form.service.campaign(form.who) as campaign:
        return _decided(form, campaign, "Approved", campaign.approve(*form.text("id").split()))


@_posted_to("/reject")
def reject(form: Form) -> str:
    with form.service.campaign(form.who) as campaign:
        return _decided(form, campaign, "Rejected", campaign.reject(form.text("id"), reason=form.text("reason")))


@_posted_to("/edit")
def edit(form: Form) -> str:
    action = methodcaller("edit", form.text("id"), form.under("set"), reason=form.text("reason"))
    return f"Edited {form.text('id')} into {', '.join(form.service.planner.call(action, form.who))}."


@_posted_to("/add")
def add(form: Form) -> str:
    action = methodcaller("add", form.under("set"), reason=form.text("reason"))
    return f"Added {', '.join(form.service.planner.call(action, form.who))}."


def _taken(form: Form, campaign: Campaign, intake: Intake) -> str:
    # Results are typed in one by one, and a step after each would propose batches of one.
    if intake.updated and not campaign.status()["pending"]:
        form.service.step()
    return " ".join([str(intake), *intake.notices])


@_posted_to("/results")
def results(form: Form) -> str:
    answers = [{**form.under(id), "id": id} for id in form.text("ids").split()]
    if not any(len(answer) > 1 for answer in answers):
        raise InputError("Fill in at least one result, status or note.")
    with form.service.campaign(form.who) as campaign:
        return _taken(form, campaign, campaign.tell(answers_table(campaign.spec, answers), source="The form"))


@_posted_to("/upload")
def upload(form: Form) -> str:
    file = form.fields.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise InputError("Choose a file first.")
    name = re.sub(r"[^\w .()+-]", "_", file.filename)[-60:].lstrip(".") or "upload"
    with TemporaryDirectory() as scratch, form.service.campaign(form.who) as campaign:
        with (path := Path(scratch, name)).open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        return _taken(form, campaign, campaign.tell(path))


@_posted_to("/step")
def step(form: Form) -> str:
    form.service.step()
    return ""


@router.post("/name")
def sign(form: Posted) -> Response:
    response = RedirectResponse("/", 303)
    form.remember(response, "name", form.text("name")[:100], _A_YEAR)
    return response
