"""What the compiler knows of a value, so that it can leave out the checks of its type.

A Python type says that the value has that type, and `str` is never `Markup`. None says nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Record:
    """A dict, or else an undefined value, in which any lookup fails just as it does in the sandbox."""

    # The keys that it always has.
    required: Mapping[str, "Kind"] = field(default_factory=dict)
    # Keys that it may lack. A missing key is an undefined value, so only these two kinds can describe one.
    optional: Mapping[str, "Record | ListOf"] = field(default_factory=dict)


@dataclass(frozen=True)
class ListOf:
    """A list of dicts, or else an undefined value, over which a loop makes no pass."""

    item: Record


Kind = type | Record | ListOf | None
# By the name of a variable.
Kinds = dict[str, Kind]


def either(kinds: Sequence[Kind]) -> Kind:
    """What holds for a value that is of one of these kinds."""
    if all(kind == kinds[0] for kind in kinds):
        return kinds[0]
    return Record() if all(isinstance(kind, Record) for kind in kinds) else None


def after_branches(branches: Sequence[Kinds]) -> Kinds:
    """What is known of the variables after one of these branches has run."""
    return {name: either([branch.get(name) for branch in branches]) for name in branches[0]}
