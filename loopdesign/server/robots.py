"""The JSON API, through which robots claim experiments and post results."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from loopdesign.domain.errors import InputError
from loopdesign.domain.records import Experiment, Status, Values
from loopdesign.domain.spec import MAX_BATCH, Spec
from loopdesign.lab.storable import storable
from loopdesign.loop.reading import answers_table
from loopdesign.server.service import Served
from loopdesign.tables.reader import NOTHING_TAKEN

# The guard checks the token. This only declares it in the OpenAPI document.
router = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00]*$")]


class FromRobot(BaseModel):
    model_config = ConfigDict(extra="forbid")
    robot: Name = Field(description="Its own name, different for each robot. The record keeps it.")

    @model_validator(mode="before")
    @classmethod
    def _check_storable(cls, body: Any) -> Any:
        if storable(body) != body:
            raise ValueError("found half of a character (a lone surrogate), too large a number or too deep a nesting")
        return body


class Claim(FromRobot):
    key: Name = Field(description="New for each claim, such as a UUID, and the same when a claim is repeated.")
    samples: int = Field(default=1, ge=1, le=MAX_BATCH, description="At most so many, each with all of its tests.")


class Result(BaseModel):
    """Results by name (a list for several readings), and optionally `status`, `notes` and values as made."""

    model_config = ConfigDict(extra="allow")
    id: Name


class Results(FromRobot):
    results: list[Result] = Field(min_length=1, max_length=MAX_BATCH)


class Job(BaseModel):
    id: str
    batch: int | None
    status: Status = Field(description='Run only what is "pending".')
    sample: str | None
    position: str | None
    parameters: Values = Field(description="A composition has the amounts present, and a molecule is SMILES.")
    claimed_by: str | None


class Claimed(BaseModel):
    experiments: list[Job] = Field(description="Empty if none is free just now.")
    ended: str | None = Field(description="Why nothing more will be proposed, once that is so.")


class Taken(BaseModel):
    updated: int
    unchanged: int
    notices: list[str]


def _jobs(spec: Spec, experiments: Sequence[Experiment]) -> list[Job]:
    return [
        Job(
            id=e.id,
            batch=e.batch,
            status=e.status(spec.results),
            sample=e.sample,
            position=e.position,
            parameters=e.values,
            claimed_by=e.claim[0] if e.claim else None,
        )
        for e in experiments
    ]


@router.get("/status")
def status(service: Served) -> dict[str, Any]:
    """As `loopdesign status --json`, with `stepping` and the last step's `problems`."""
    with service.campaign() as campaign:
        return campaign.status() | {"stepping": service.stepping, "problems": service.problems}


@router.get("/experiments")
def experiments(service: Served) -> list[Job]:
    """Those that await a decision or a result. Listing one does not claim it."""
    with service.campaign() as campaign:
        return _jobs(campaign.spec, campaign.outstanding())


@router.post("/claims")
def claim(asked: Claim, service: Served) -> Claimed:
    """Take experiments that no other robot will get. If the answer is lost, ask again with the same key."""
    with service.campaign(asked.robot) as campaign:
        jobs = _jobs(campaign.spec, campaign.claim(asked.robot, asked.key, asked.samples))
        if jobs:
            return Claimed(experiments=jobs, ended=None)
        service.step_if_changed()
        status = campaign.status()
        # A pending experiment may yet be spoilt and queued again.
        return Claimed(experiments=[], ended=None if status["pending"] else status["ended"])


@router.post("/results")
def results(posted: Results, service: Served) -> Taken:
    """All of them are recorded before the answer, or none. Posting the same again changes nothing."""
    with service.campaign(posted.robot) as campaign:
        table = answers_table(campaign.spec, [result.model_dump() for result in posted.results])
        # An instrument's NaN reads as a blank, and its robot would go on while the experiment stayed pending.
        told = set(table["id"][table.drop(columns="id").replace("", None).notna().any(axis=1)])
        if blank := [result.id for result in posted.results if result.id not in told]:
            way_out = 'If the run gave none, post "status": "equipment" or "failed".'
            raise InputError(f"Found no result for {blank[0]}. {way_out} {NOTHING_TAKEN}")
        intake = campaign.tell(table, source=posted.robot)
    return Taken(updated=intake.updated, unchanged=intake.unchanged, notices=intake.notices)
