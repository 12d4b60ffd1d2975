import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from chat_templating import ChatTemplateError, Contract
from chat_templating.contract.yaml_file import MAX_FILE_BYTES, to_yaml
from tests.contract.samples import TYPED, VERSION_1
from tests.support import SMOL, wrapped

TEXT = VERSION_1.read_text(encoding="utf-8")


def load(tmp_path, content):
    (tmp_path / "contract.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return Contract.load(tmp_path / "contract.yaml")


def test_the_first_format_version_opens_and_holds():
    contract = Contract.load(VERSION_1)
    assert (contract.terms.format_version, contract.terms.model_id) == (1, SMOL)
    assert contract.terms.roles.user == "<|im_start|>user\n{content}<|im_end|>\n"
    assert contract.terms.conversations[0].ids[:3] == [1, 9690, 198]
    assert contract.verify(wrapped()).ok


@pytest.mark.parametrize("path", [VERSION_1, TYPED])
def test_saving_loses_nothing(path, tmp_path):
    Contract.load(path).save(tmp_path / "copy.yaml")
    assert Contract.load(tmp_path / "copy.yaml") == Contract.load(path)


TERMS = Contract.load(TYPED).terms
AWKWARD = st.sampled_from([*" \n\n\t\r#:-'\"\\{|a\x85\u2028\ufeff\0é👍", "null", "1e3", "---", "\n\n"])


@given(st.lists(AWKWARD).map("".join) | st.text())
def test_any_template_text_survives_a_round_trip(text):
    written = to_yaml(TERMS.model_copy(update={"chat_template_text": text}))
    assert yaml.safe_load(written.encode())["model_contract"]["chat_template_text"] == text


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        f"# Our format\n---\n{TEXT}\n\n",
    ],
    ids=["crlf", "bom", "utf-16", "comment"],
)
def test_files_as_editors_save_them(content, tmp_path):
    assert load(tmp_path, content) == Contract.load(VERSION_1)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("format_version: 1", "format_version: 3\n  new_key: 1", "model_contract.format_version is 3"),
        ("format_version: 1", "format_version: one", "model_contract.format_version"),
        ("format_version: 1", "format_version: 0", "model_contract.format_version"),
        ("  roles:", "  role:", "model_contract.role is not a key"),
        ("    eos: <|im_end|>\n", "", "model_contract.special_tokens.eos is missing"),
        ("bos: <|im_start|>", "bos: [CLS]", "model_contract.special_tokens.bos must be text"),
        ("on_training: false", "on_training: maybe", "model_contract.add_generation_prompt_on_training"),
        ("prefill-only", "always", "model_contract.continue_final_message"),
        ("ids: [1, 9690", "ids: [1, x", "model_contract.conversations[0].ids[1]"),
        ("stop_token_ids: [2]", "stop_token_ids:", "model_contract.stop_token_ids is missing"),
        ("  date:", "  stop_token_ids: [3]\n  date:", "stop_token_ids appears twice"),
        ("  libraries:", "libraries:", "libraries is outside model_contract"),
        ("model_contract:", "contract:", "needs the key model_contract"),
        ("stop_token_ids: [2]", "stop_token_ids: &a [2]\n  other: *a", "aliases"),
        ("stop_token_ids: [2]", "stop_token_ids: [2", "line 16"),
        ("stop_token_ids: [2]", "stop_token_ids: !!python/name:os.getcwd", "not valid YAML"),
    ],
)
def test_a_malformed_contract_names_the_key(old, new, complaint, tmp_path):
    assert old in TEXT
    with pytest.raises(ChatTemplateError, match=re.escape(complaint)):
        load(tmp_path, TEXT.replace(old, new, 1))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "needs the key model_contract"),
        (b"\xff\x00\xc3", "not valid YAML"),
        ("[" * 1000, "not valid YAML"),
        (" " * (MAX_FILE_BYTES + 1), "larger than 8 MB"),
        (TEXT[: TEXT.rindex("  - name:")], "model_contract.libraries is missing"),
    ],
    ids=["empty", "binary", "nested", "huge", "cut short"],
)
def test_what_is_no_whole_contract_is_refused(content, complaint, tmp_path):
    with pytest.raises(ChatTemplateError, match=complaint):
        load(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ChatTemplateError, match=r"absent\.yaml"):
        Contract.load(tmp_path / "absent.yaml")
