"""A queue from which robots claim experiments, through `loopdesign serve`."""

from collections.abc import Iterable, Mapping

from loopdesign.lab import Delivery, Handover, Lab, LabOptions, Receipt


class ServerLab(Lab[LabOptions]):
    """The record itself is the queue, so there is nothing to send and nothing to fetch."""

    resend_is_safe = True

    def submit(self, handover: Handover) -> Receipt:
        return Receipt("queued for robots")

    def collect(self, awaited: Mapping[str, str]) -> Iterable[Delivery]:
        """Defined so that `run` waits: robots post their results straight to the record."""
        return ()
