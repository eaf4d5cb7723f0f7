"""The options of a search."""

from typing import Annotated, Any

from pydantic import Field, PositiveInt, model_validator

from metric_learning.config.base import Options
from metric_learning.config.serving import DEFAULT_FALSE_MATCH_RATE, Rate


class PolicyOptions(Options):
    """Known or unknown"""

    false_match_rate: Rate = DEFAULT_FALSE_MATCH_RATE
    """Of the queries whose class is not in the gallery, the share that may still get a label.
    Left out: what `index calibrate` stored, if anything."""
    closed_set: bool | None = None
    """Every query is in the gallery, so the first candidate is always a match."""

    def given_decision(self) -> dict[str, Any]:
        names = self.model_fields_set & {"false_match_rate", "closed_set", "threshold"}
        return {name: x for name in sorted(names) if (x := getattr(self, name)) is not None}

    @model_validator(mode="after")
    def _one_way_to_decide(self) -> "PolicyOptions":
        if len(ways := [name for name, x in self.given_decision().items() if x is not False]) > 1:
            raise ValueError(f"--{ways[1]} and --{ways[0]} set the same thing. Give one")
        return self


class DecisionOptions(PolicyOptions):
    """Known or unknown"""

    threshold: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The least cosine similarity of a match, in place of the fitted rule; -1 always answers."""


class MatchOptions(DecisionOptions):
    """Matches"""

    top_k: PositiveInt = 5
    """Gallery images to give for each query."""
    one_per_label: bool = False
    """Give the best image of each of --top_k labels."""
    together: bool = False
    """All the photos show one thing, and get one answer."""
    by_sequence: bool = False
    """One answer for each sighting among the photos, such as a camera trap's burst."""
    find: bool = False
    """Answer for each thing that the index's finder sees in a photo."""
    like: int | None = None
    """Search with the gallery's image of this id, which is left out of the matches."""
    text: Annotated[str, Field(max_length=1000, pattern=r"\S")] | None = None
    """Search with a description, in a gallery whose model descends from SigLIP 2."""

    @model_validator(mode="after")
    def _one_kind_of_query(self) -> "MatchOptions":
        ways = [name for name in ("together", "by_sequence", "find") if getattr(self, name)]
        ways += [name for name in ("like", "text") if getattr(self, name) is not None]
        if len(ways) > 1:
            raise ValueError(f"--{ways[0]} and --{ways[1]} are two kinds of query. Give one")
        if self.text is not None and (given := [*self.given_decision()]):
            raise ValueError(f"--text gets no verdict, so leave --{given[0]} out")
        return self
