"""The Tune actor. It is reused, so its data, weights and tuned kernels last from job to job."""

import pickle
from dataclasses import dataclass, field
from typing import Any

from ray import tune


@dataclass(frozen=True)
class Sealed:
    """A call that Tune passes on unread, since it would copy and print each part of a config."""

    pickled: bytes = field(repr=False)


class SearchActor(tune.Trainable):
    """A whole job is one step: a report for every round would cost more than a short round."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["resources"]])

    def step(self) -> dict[str, Any]:
        pickle.loads(self.config["job"].pickled)()
        return {"done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True
