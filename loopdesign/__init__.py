"""Closed-loop experiment design for catalysts and materials."""

from typing import TYPE_CHECKING, Any

from loopdesign.domain.errors import ClusterError, InputError, LabError, LoopdesignError, StoreError

if TYPE_CHECKING:
    from loopdesign.api import Campaign

__all__ = ["Campaign", "ClusterError", "InputError", "LabError", "LoopdesignError", "StoreError"]


def __getattr__(name: str) -> Any:
    # Loaded on use, so that `--help` does not wait for pandas and SQLAlchemy.
    if name == "Campaign":
        from loopdesign.api import Campaign

        return Campaign
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
