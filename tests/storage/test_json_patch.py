import json

from hypothesis import given
from hypothesis import strategies as st

from chat_templating.storage.json_patch import with_key

KEYS = st.sampled_from(["a", "key", "z", '"key": {', "}"])
VALUES = st.recursive(
    st.integers() | st.booleans() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(KEYS, VALUES), st.none() | VALUES, st.sampled_from([None, 0, 2, "\t"]), st.booleans())
def test_only_the_key_changes(config, value, indent, windows):
    text = json.dumps(config, indent=indent).replace("\n", "\r\n" if windows else "\n")
    expected = {name: entry for name, entry in (config | {"key": value}).items() if entry is not None}
    assert json.loads(with_key(text, "key", value)) == expected


@given(st.dictionaries(KEYS, VALUES, min_size=1), st.text() | st.lists(st.text(), min_size=1))
def test_a_file_saved_by_transformers_keeps_its_layout(config, value):
    def saved(entries):
        return json.dumps(entries, indent=2, sort_keys=True, ensure_ascii=False) + "\n"

    assert with_key(saved(config), "key", value) == saved(config | {"key": value})


def test_other_bytes_stay():
    text = '{\r\n\t"z": 1e+30,\r\n\t"key" : null,\r\n\t"a": ["\\u00e9",   1.50]\r\n}'
    assert with_key(text, "key", "é\n") == text.replace("null", '"é\\n"')


def test_a_repeated_key_leaves_no_stale_copy():
    assert with_key('{"key": 1, "a": 2, "key": 3}', "key", 4) == '{"a": 2, "key": 4}'
