"""What can be asked of a report."""

from dataclasses import dataclass

from loopdesign.domain.errors import InputError, suggestion

PROJECTIONS = {"pca": "principal components", "mds": "multidimensional scaling", "tsne": "t-SNE"}
GROUPINGS = {"kmeans": "k-means", "mixture": "a Gaussian mixture", "hierarchy": "Ward's hierarchy"}


@dataclass(frozen=True)
class Options:
    projection: str = "pca"
    grouping: str = "kmeans"
    gnn: bool = False

    def __post_init__(self) -> None:
        for what, given, known in (("map", self.projection, PROJECTIONS), ("grouping", self.grouping, GROUPINGS)):
            if given not in known:
                raise InputError(f'There is no {what} "{given}". {suggestion(given, known)}')
