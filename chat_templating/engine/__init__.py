"""Jinja source to a sandboxed Python function. Knows nothing of chat."""

from chat_templating.engine.jsontext import JSON_SCALARS, FrozenDict, frozen, to_json
from chat_templating.engine.kinds import Kinds, ListOf, Record
from chat_templating.engine.program import Program
from chat_templating.engine.run import Run
from chat_templating.engine.traced import Traced, traced

__all__ = [
    "JSON_SCALARS",
    "FrozenDict",
    "Kinds",
    "ListOf",
    "Program",
    "Record",
    "Run",
    "Traced",
    "frozen",
    "to_json",
    "traced",
]
