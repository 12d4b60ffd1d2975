"""Reading and writing a contract as YAML."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from chat_templating.contract.schema import FORMAT_VERSION, RECORDED_KEYS, Terms
from chat_templating.errors import ChatTemplateError

ROOT_KEY = "model_contract"
MAX_FILE_BYTES = 8 * 1024 * 1024
_PROBLEMS_SHOWN = 10


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        # Nested aliases expand a small file exponentially.
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=self.peek_event().start_mark)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would keep the last of two equal keys, and drop the other without a word.
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        super().write_double_quoted(text, split=False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        lines = data.split("\n")
        # A block's blank last lines are lost to the first editor that tidies the file.
        is_block = len(lines) > 2 and all(line.isprintable() for line in lines) and lines[-2:] != ["", ""]
        style = "|" if is_block else None if data.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_list(self, data: Iterable[object]) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, all(isinstance(x, int | str) for x in data))


class _Pattern(str):
    """Text for one quoted line, where every space and newline can be seen."""


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(_Pattern, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def to_yaml(terms: Terms) -> str:
    fields = terms.model_dump(exclude_unset=True)
    fields["roles"] = {role: pattern and _Pattern(pattern) for role, pattern in fields["roles"].items()}
    return yaml.dump({ROOT_KEY: fields}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def read_terms(path: str | os.PathLike[str]) -> Terms:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ChatTemplateError(f"Cannot read the contract {path}: {error.strerror}.") from error
    if len(content) > MAX_FILE_BYTES:
        raise ChatTemplateError(f"{path} is no contract: it is larger than {MAX_FILE_BYTES // 2**20} MB.")
    try:
        document = yaml.load(content, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise ChatTemplateError(f"{path} is not valid YAML: {error}") from error
    return _validate(document, path)


def _validate(document: object, path: str | os.PathLike[str]) -> Terms:
    if not isinstance(document, dict) or not isinstance(document.get(ROOT_KEY), dict):
        raise ChatTemplateError(f"{path} is no contract: it needs the key {ROOT_KEY}, with the others indented below.")
    fields = document[ROOT_KEY]
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ChatTemplateError(
            f"{path}: {ROOT_KEY}.format_version is {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade chat-templating."
        )
    problems = [f"{key} is outside {ROOT_KEY}; indent or remove it" for key in document if key != ROOT_KEY]
    if version is not None and not fields.keys().isdisjoint(RECORDED_KEYS):
        problems += [f"{ROOT_KEY}.{key} is missing" for key in RECORDED_KEYS if fields.get(key) is None]
    try:
        terms = Terms.model_validate(fields)
    except ValidationError as error:
        problems += [_describe(problem) for problem in error.errors()]
    if problems:
        raise ChatTemplateError(f"{path} is not a valid contract:\n  " + "\n  ".join(problems[:_PROBLEMS_SHOWN]))
    return terms


def _describe(problem: Mapping[str, Any]) -> str:
    key = ROOT_KEY + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    plain = {
        "missing": "is missing",
        "extra_forbidden": "is not a key of a contract",
        "model_type": "must be a mapping",
        "string_type": "must be text; put it in quotes",
    }
    return f"{key} {plain[problem['type']]}" if problem["type"] in plain else f"{key}: {problem['msg']}"
