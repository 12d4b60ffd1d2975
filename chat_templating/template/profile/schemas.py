"""Which spellings of a tool's schema a template shows in full."""

import functools
import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

from chat_templating.messages.model import Json
from chat_templating.messages.plain import without
from chat_templating.template.profile import probes
from chat_templating.template.profile.probes import FUNCTION, KEY, OTHER_KEY, QUESTION, TEXT
from chat_templating.template.profile.shapes import Shapes

_DESCRIBED = {"description": "A value."}
_INTEGER = {"type": "integer", **_DESCRIBED}
_OBJECT = {"type": "object", "properties": {OTHER_KEY: _INTEGER}, "required": [], **_DESCRIBED}
# What a template prints of a value that is missing, or of a list that it does not expect.
_PRINTED = ("None", "['", "{'")


def _function(properties: Json, **more: Any) -> Json:
    parameters = {"type": "object", "properties": properties, "required": [], **more}
    return {"name": FUNCTION, "description": "Probes.", "parameters": parameters}


class SchemaHabits:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self.needs_default_as_text = functools.cache(self._needs_default_as_text)
        self.omits_parameter = functools.lru_cache(256)(self._omits_parameter)

    def _render(self, tool: Json) -> str:
        return self._shapes.render([self._shapes.message("user", QUESTION)], tools=[tool])

    @cached_property
    def forms(self) -> set[str]:
        """Which of "nested" (under `function`) and "flat" schemas the template writes. Both if it writes neither."""
        texts = {"nested": self._render(probes.TOOL), "flat": self._render(probes.FUNCTION_SCHEMA)}
        return {form for form, text in texts.items() if FUNCTION in text and KEY in text} or set(texts)

    def _show(self, function: Json) -> str:
        return self._render({"type": "function", "function": function} if "nested" in self.forms else function)

    @cached_property
    def prints_json(self) -> bool:
        """Whether tools are written as their JSON and in no other way, which suits any spelling."""
        function = _function({KEY: {OTHER_KEY: [TEXT]}}, **{OTHER_KEY: 1})
        text = "".join(self._show(function).split())
        return json.dumps(function["parameters"], separators=(",", ":")) in text and text.count(KEY) == 1

    def _shows_less(self, given: Json, plain: Json, *words: str) -> bool:
        """Whether the template refuses `given`, garbles it or leaves out `words`, and does better with `plain`."""
        as_given, as_plain = self._show(given), self._show(plain)
        if FUNCTION not in as_plain:
            return False
        if FUNCTION not in as_given or any(as_given.count(sign) > as_plain.count(sign) for sign in _PRINTED):
            return True
        return any(word in as_plain and word not in as_given for word in words)

    def _shows_less_of_parameter(self, given: Json, plain: Json, *words: str) -> bool:
        return self._shows_less(_function({KEY: given}), _function({KEY: plain}), KEY, *words)

    def _ignores_type(self, spelling: Callable[[Json], Json]) -> bool:
        """`spelling` makes a parameter's schema from a plain one. The type must make a difference to the prompt."""
        number, flag = ({"type": name, **_DESCRIBED} for name in ("integer", "boolean"))
        if self._shows_less_of_parameter(spelling(number), number):
            return True
        given, plain = (
            {self._show(_function({KEY: spell(schema)})) for schema in (number, flag)} for spell in (spelling, dict)
        )
        return len(given) < len(plain)

    @cached_property
    def needs_references_inlined(self) -> bool:
        def given(schema: Json) -> Json:
            return _function({KEY: {"$ref": "#/$defs/A"}}, **{"$defs": {"A": schema}})

        ignores_target = self._show(given(_OBJECT)) == self._show(given(_INTEGER))
        return ignores_target or self._shows_less(given(_OBJECT), _function({KEY: _OBJECT}), KEY, OTHER_KEY)

    @cached_property
    def needs_any_of_flattened(self) -> bool:
        return self._ignores_type(lambda schema: {"anyOf": [schema, {"type": "null"}], **_DESCRIBED})

    @cached_property
    def reads_one_of(self) -> bool:
        return not self._ignores_type(lambda schema: {"oneOf": [schema, {"type": "string"}], **_DESCRIBED})

    @cached_property
    def needs_one_type(self) -> bool:
        return self._ignores_type(lambda schema: schema | {"type": [schema["type"], "null"]})

    @cached_property
    def reads_several_types(self) -> bool:
        """Apart from null, which some templates that read such a list do not know."""
        return not self._ignores_type(lambda schema: schema | {"type": [schema["type"], "string"]})

    def _needs_default_as_text(self, keyword: str, is_null: bool) -> bool:
        """`keyword` says what kind of schema has a default that is no string. Some templates add it to a string."""
        kinds: Json = {"enum": {"type": "string", "enum": ["a"]}, "oneOf": {"oneOf": [_INTEGER]}, "type": _INTEGER}
        schema = kinds[keyword] | _DESCRIBED
        refuses = FUNCTION not in self._show(_function({KEY: schema | {"default": None if is_null else 1}}))
        return refuses and FUNCTION in self._show(_function({KEY: schema | {"default": "1"}}))

    @cached_property
    def needs_const_as_enum(self) -> bool:
        text = {"type": "string", **_DESCRIBED}
        return self._shows_less_of_parameter(text | {"const": TEXT}, text | {"enum": [TEXT]}, TEXT)

    @cached_property
    def function_defaults(self) -> Json:
        """Blank values for the keys of a function that the template cannot do without."""
        blanks = {"description": "", "parameters": _function({})["parameters"]}
        function = _function({KEY: _INTEGER})
        return {
            key: blank
            for key, blank in blanks.items()
            if self._shows_less(without(function, key), function | {key: blank})
        }

    @cached_property
    def root_defaults(self) -> Json:
        """The same for the object that holds all parameters."""
        blanks: Json = {"type": "object", "properties": {}, "required": []}
        function = _function({KEY: _INTEGER})
        parameters = function["parameters"]
        return {
            key: blank
            for key, blank in blanks.items()
            if self._shows_less(
                function | {"parameters": without(parameters, key)},
                function | {"parameters": parameters | {key: blank}},
            )
        }

    @cached_property
    def parameter_defaults(self) -> list[tuple[str | None, str, Any]]:
        """The same for one parameter: the type that it applies to, if only to one, the key and its blank value."""
        blanks: list[tuple[str | None, str, Any]] = [
            (None, "description", ""),
            (None, "type", "any"),
            ("array", "items", {}),
            ("object", "properties", {}),
            ("object", "additionalProperties", {}),
        ]
        needed = []
        for kind, key, blank in blanks:
            schema = {"type": kind or "integer", **_DESCRIBED}
            if self._shows_less_of_parameter(without(schema, key), schema | {key: blank}):
                needed.append((kind, key, blank))
        return needed

    def _omits_parameter(self, name: str) -> bool:
        """Some templates take a parameter called `type` for the schema's own keyword."""
        schema = {"type": "string", "description": TEXT}
        return self._shows_less(_function({name: schema}), _function({KEY: schema}), TEXT)
