"""Tools in the spelling of which the template shows the most."""

from typing import Any

from chat_templating.engine import to_json
from chat_templating.errors import ChatTemplateError, LimitError
from chat_templating.messages.model import Json, Tool, function_of
from chat_templating.messages.plain import unshared, without
from chat_templating.messages.references import referenced
from chat_templating.template.fitting.stand_ins import DISGUISE
from chat_templating.template.profile import Profile

_DEFINITIONS = ("$defs", "definitions")
# References can make a small schema stand for a huge one.
_MAX_SCHEMAS = 100_000
_MAX_DEPTH = 30


class SchemaFitter:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._habits = profile, profile.schemas
        # The names of top-level parameters, where the template may leave one out.
        self.needed: list[str] = []
        self.has_stand_ins = False
        self._count = 0

    def fit(self, tool: Tool) -> Json:
        """The tool's own schema if nothing in it must change."""
        schema, function, habits = tool.schema, function_of(tool.schema), self._habits
        is_function = function is not schema or "name" in schema
        if is_function and not habits.prints_json:
            function = self._function(function, tool.path)
            schema = function if tool.function is tool.schema else schema | {"function": function}
        elif (
            is_function and habits.function_defaults and (missing := habits.function_defaults.keys() - function.keys())
        ):
            function = function | {key: habits.function_defaults[key] for key in sorted(missing)}
            schema = function if tool.function is tool.schema else schema | {"function": function}
        if schema is not function:
            return schema if "nested" in habits.forms else function
        if is_function and "flat" not in habits.forms:
            return {"type": "function", "function": without(function, "type")}
        return schema

    def _function(self, function: Json, path: str) -> Json:
        habits = self._habits
        function = _with_defaults(function, habits.function_defaults)
        root = function.get("parameters")
        if not isinstance(root, dict):
            return function
        self._root, self._path = root, path
        parameters = _with_defaults(self._schema(root, (), 0), habits.root_defaults)
        if any(key in parameters for key in _DEFINITIONS) and habits.needs_references_inlined:
            parameters = {key: value for key, value in parameters.items() if key not in _DEFINITIONS}
        if isinstance(parameters.get("properties"), dict):
            self.needed += parameters["properties"]
        return function | {"parameters": parameters}

    def _schema(self, schema: Json, within: tuple[str, ...], depth: int) -> Json:
        """`within` are the references that are being inlined."""
        habits = self._habits
        self._count += 1
        if self._count > _MAX_SCHEMAS or depth > _MAX_DEPTH:
            raise LimitError(
                f"With their references written out, the tools up to {self._path} are over the limit of "
                f"{_MAX_SCHEMAS:,} schemas or {_MAX_DEPTH} levels."
            )
        if ("$ref" in schema or "allOf" in schema) and habits.needs_references_inlined:
            if isinstance(reference := schema.get("$ref"), str):
                return self._schema(self._inlined(schema, reference, within), (*within, reference), depth + 1)
            if _is_list_of_schemas(schema.get("allOf")) and len(schema["allOf"]) == 1:
                return self._schema(schema["allOf"][0] | without(schema, "allOf"), within, depth + 1)
        for union in ("anyOf", "oneOf"):
            if union in schema and _is_list_of_schemas(schema[union]):
                choices = [self._schema(choice, within, depth + 1) for choice in schema[union]]
                needs_plain = habits.needs_any_of_flattened if union == "anyOf" else not habits.reads_one_of
                if needs_plain:
                    return self._completed(self._plain_union(without(schema, union), choices), depth)
                schema = schema | {union: choices}
        if isinstance(schema.get("properties"), dict):
            schema = self._with_properties(schema, within, depth)
        if isinstance(schema.get("items"), dict):
            schema = schema | {"items": self._schema(schema["items"], within, depth + 1)}
        return self._completed(schema, depth)

    def _inlined(self, schema: Json, reference: str, within: tuple[str, ...]) -> Json:
        target = referenced(reference, self._root)
        if target is None:
            raise ChatTemplateError(f"{self._path} refers to {reference!r}, which its parameters do not define.")
        if reference in within:
            # A schema that holds itself is shown once. Below that, only its type is.
            target = {key: target[key] for key in ("type", "title", "description") if key in target}
        return {key: value for key, value in target.items() if key not in _DEFINITIONS} | without(schema, "$ref")

    def _plain_union(self, outer: Json, choices: list[Json]) -> Json:
        """transformers' own spelling: one type or a list of them, and `nullable`."""
        others = [choice for choice in choices if choice.get("type") != "null"] or choices[:1]
        nullable = {"nullable": True} if len(others) < len(choices) else {}
        if len(others) == 1:
            return others[0] | outer | nullable
        if self._habits.reads_one_of:
            return outer | {"oneOf": others} | nullable
        merged: Json = {}
        for choice in others:
            for key, value in choice.items():
                if key == "properties" and isinstance(value, dict):
                    merged[key] = merged.get(key, {}) | value
                elif key not in ("required", "enum"):
                    merged.setdefault(key, value)
        if all(isinstance(choice.get("enum"), list) for choice in others):
            merged["enum"] = [value for choice in others for value in choice["enum"]]
        types = list(dict.fromkeys(str(choice.get("type", "any")) for choice in others))
        return merged | {"type": types if len(types) > 1 else types[0]} | outer | nullable

    def _with_properties(self, schema: Json, within: tuple[str, ...], depth: int) -> Json:
        properties, renamed = {}, {}
        for name, inner in schema["properties"].items():
            shown = name
            if name in self._profile.names and self._habits.omits_parameter(name):
                shown = renamed[name] = name + DISGUISE
                self.has_stand_ins = True
            elif not depth and isinstance(name, str):
                shown = unshared(name)
            # JSON Schema's `true` allows any value, as an empty schema does.
            inner = {} if inner is True else inner
            properties[shown] = self._schema(inner, within, depth + 1) if isinstance(inner, dict) else inner
        schema = schema | {"properties": properties}
        if renamed and isinstance(required := schema.get("required"), list):
            schema["required"] = [renamed.get(name, name) if isinstance(name, str) else name for name in required]
        return schema

    def _completed(self, schema: Json, depth: int) -> Json:
        habits, types = self._habits, schema.get("type")
        if isinstance(types, list) and habits.needs_one_type:
            others = [str(name) for name in types if name != "null"] or ["null"]
            schema = schema | {"type": others if len(others) > 1 and habits.reads_several_types else " | ".join(others)}
            if len(others) < len(types):
                schema["nullable"] = True
        if "const" in schema and "enum" not in schema and habits.needs_const_as_enum:
            schema = without(schema, "const") | {"enum": [schema["const"]]}
        if not isinstance(default := schema.get("default", ""), str):
            keyword = next(keyword for keyword in ("enum", "oneOf", "type") if keyword in schema or keyword == "type")
            if habits.needs_default_as_text(keyword, default is None):
                schema = schema | {"default": to_json(default)}
        for kind, key, blank in habits.parameter_defaults if depth else ():
            if key not in schema and kind in (None, schema.get("type")):
                schema = schema | {key: blank}
        return schema


def _is_list_of_schemas(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _with_defaults(mapping: Json, defaults: Json) -> Json:
    missing = {key: value for key, value in defaults.items() if key not in mapping}
    return mapping | missing if missing else mapping
