import pytest

from chat_templating.messages.references import alternatives, referenced

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
ROOT = {"$defs": {"City": TEXT, "a/b c": NUMBER, "Either": {"anyOf": [TEXT, NUMBER]}}, "title": "Trip"}


@pytest.mark.parametrize(
    ("reference", "target"),
    [
        ("#", ROOT),
        ("#/$defs/City", TEXT),
        ("#/$defs/a~1b%20c", NUMBER),
        ("#/$defs/Either/anyOf/1", NUMBER),
        ("#/$defs/Either/anyOf/2", None),
        ("#/$defs/Town", None),
        ("#/title", None),
        ("other.json#/$defs/City", None),
        (7, None),
    ],
)
def test_a_reference_is_a_json_pointer_into_the_root(reference, target):
    assert referenced(reference, ROOT) is target


def test_a_schema_that_refers_to_itself_gives_each_alternative_once():
    root = {"anyOf": [TEXT, {"$ref": "#"}]}
    assert alternatives(root, root) == [root, {"$ref": "#"}, TEXT]
