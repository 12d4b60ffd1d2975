"""Following `$ref` and unions within a tool's JSON schema."""

from urllib.parse import unquote

from chat_templating.messages.model import Json

UNIONS = ("anyOf", "oneOf", "allOf")


def referenced(reference: object, root: object) -> Json | None:
    """The schema that a `$ref` such as "#/$defs/City" points to. None if `root` holds none there."""
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    target = root
    for step in unquote(reference).split("/")[1:]:
        step = step.replace("~1", "/").replace("~0", "~")
        if isinstance(target, list):
            target = target[int(step)] if step.isdecimal() and int(step) < len(target) else None
        else:
            target = target.get(step) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else None


def alternatives(schema: object, root: object) -> list[Json]:
    """`schema`, what it refers to and the members of its unions, at any depth. Each comes once."""
    found: list[Json] = []
    seen: set[int] = set()
    waiting = [schema]
    while waiting:
        form = waiting.pop()
        if not isinstance(form, dict) or id(form) in seen:
            continue
        seen.add(id(form))
        found.append(form)
        waiting += [member for union in UNIONS if isinstance(form.get(union), list) for member in form[union]]
        if "$ref" in form:
            waiting.append(referenced(form["$ref"], root))
    return found
