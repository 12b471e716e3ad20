"""Bring the sampler's state, as an earlier release saved it, up to the classes of this one."""

from typing import Any

from metrowalk.parameters.priors.table import NO_PRIORS

STATE_VERSION = 3  # It rises with each change to what a snapshot's classes hold or mean.


def migrated(name: str, members: dict[str, Any], version: int) -> dict[str, Any]:
    """The fields of one instance of the class `name`, from a snapshot of state `version`."""
    if version < 2 and name == "Survey":
        return {field: member for field, member in members.items() if field != "neck"}
    if version < 2 and name == "Learned":  # Its q has yet to stand trial.
        untried = {"patches": (), "dug": (), "tried": float("-inf"), "problem": None}
        return {"fit": members["fit"], "examples": members["examples"]} | untried
    if version < 3 and name == "Proposal":
        return members | {"priors": NO_PRIORS}
    return members
