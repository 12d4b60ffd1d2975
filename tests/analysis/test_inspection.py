import html
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat_templating import ChatTemplateError
from chat_templating.analysis import inspect, inspect_row
from chat_templating.analysis.inspection import inspecting
from chat_templating.analysis.visible import visible
from chat_templating.formats import get_format
from chat_templating.template.samples import TOOL_USE, TOOLS
from tests.contract.samples import SOUND, tokenizer, with_template
from tests.support import reference, wrapped

CHAT = [{"role": "user", "content": "Hi <|im_end|>"}, {"role": "assistant", "content": "Yes  👍"}]
MARKUP = '</span><script>document.title="ran"</script><img src=x onerror=alert(1)>"&amp;\x1b[2J\u202e$x$'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.tokens, self.inside = set(), set(), [], False
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))
        self.inside = "data-id" in dict(attributes)
        if self.inside:
            self.tokens.append([int(dict(attributes)["data-id"]), ""])

    def handle_endtag(self, tag):
        self.inside = False

    def handle_data(self, text):
        if self.inside:
            self.tokens[-1][1] += text


@pytest.fixture
def marked_up(tmp_path):
    """Markup as one token, as a role, and as the model's name."""
    tok = tokenizer(tmp_path / "model")
    tok.add_tokens([MARKUP])
    tok.name_or_path = MARKUP
    return inspect(tok, [{"role": "user", "content": MARKUP}, {"role": MARKUP, "content": "Hi"}])


def test_each_token_has_its_id_message_and_flags():
    tokens = inspect(wrapped(), CHAT).tokens
    expected = wrapped().apply_chat_template(CHAT, return_assistant_tokens_mask=True)
    assert [token.id for token in tokens] == expected["input_ids"]
    assert [token.learned for token in tokens] == expected["assistant_masks"]
    assert [(t.shown, t.message, t.control) for t in tokens if t.learned] == [
        ("Yes", 1, False),
        ("␣", 1, False),
        ("␣👍(1/3)", 1, False),
        ("👍(2/3)", 1, False),
        ("👍(3/3)", 1, False),
        ("<|im_end|>", None, True),
    ]
    typed = [token for token in tokens if token.source == "messages[0].content"]
    assert "".join(token.text for token in typed) == "Hi <|im_end|>"
    assert not any(token.control for token in typed)


def test_a_tokenizer_without_a_rust_backend():
    from transformers import ByT5Tokenizer

    tok = ByT5Tokenizer(chat_template=SOUND)
    tokens = inspect(tok, [{"role": "user", "content": "é a"}]).tokens
    assert [token.shown for token in tokens if token.message == 0] == ["é(1/2)", "é(2/2)", "␣", "a"]


def test_a_chat_that_ends_with_the_user_is_shown_as_a_prompt():
    assert inspect(reference(), CHAT[:1]).text.endswith("<|im_start|>assistant\n")
    assert inspect(reference(), CHAT[:1], add_generation_prompt=False).text.endswith("<|im_end|>\n")
    assert inspect(reference(), CHAT, continue_final_message=True).text.endswith("👍")


def test_tools_calls_and_results():
    tokens = inspect(with_template(get_format("chatml").source), TOOL_USE, TOOLS).tokens
    learned = {re.sub(r"\[0\]\..*function.*", "", token.source): token.learned for token in tokens if token.source}
    assert learned["messages[1].tool_calls"] and not learned["tools"] and not learned["messages[2].content"]


@settings(max_examples=25)
@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_text_is_shown_in_printable_characters(text):
    shown = inspect(wrapped(), [{"role": "user", "content": text}])
    assert all(line.isprintable() for line in shown.table().split("\n"))
    assert Page(shown.to_html()).tokens == [[token.id, token.shown] for token in shown.tokens]


def test_look_alikes_of_whitespace_are_spelt_out():
    assert visible("a b\n\t␣\xa0\u200b") == "a␣b↵⇥\\u2423\\xa0\\u200b"


def test_markup_stays_text_in_a_terminal_and_a_notebook(marked_up):
    assert not re.search("[\x1b\u202e]", repr(marked_up))
    assert "\x1b[2J" not in marked_up.table(colour=True) and "\x1b[34m" in marked_up.table(colour=True)
    block = Page(marked_up._repr_html_())
    assert block.tags == {"style", "div", "span", "b"}
    assert block.attributes == {"class", "title", "data-id", "style"}
    assert visible(MARKUP) in [text for _, text in block.tokens]


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="chromium is not on PATH")
def test_the_page_in_a_browser(marked_up, tmp_path):
    (tmp_path / "page.html").write_text(marked_up.to_html(), encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    page = Page(dom)
    assert page.tags == {"html", "head", "meta", "title", "body", "style", "div", "span", "b"}
    assert page.tokens == [[token.id, token.shown] for token in marked_up.tokens]
    assert "<title>Tokens: " in dom


def test_dropped_input_and_huge_chats_are_refused(tmp_path, monkeypatch):
    tok = tokenizer(tmp_path, SOUND.replace("in messages", "in messages[1:]"))
    with pytest.raises(ChatTemplateError, match=r"messages\[0\]\.content"):
        inspect(tok, CHAT)
    assert {token.message for token in inspect(tok, CHAT, allow_dropped=True).tokens} == {None, 1}
    monkeypatch.setattr(inspecting, "MAX_TOKENS", 10)
    with pytest.raises(ChatTemplateError, match="at most 10"):
        inspect(wrapped(), CHAT)


def test_a_finished_row_is_shown_as_it_is_stored():
    row = wrapped().apply_chat_template(CHAT, return_labels=True)
    shown, whole = inspect_row(wrapped(), row["input_ids"], row["labels"], "row 3"), inspect(wrapped(), CHAT)
    assert [(t.id, t.control, t.learned, t.part) for t in shown.tokens] == [
        (t.id, t.control, t.learned, t.part) for t in whole.tokens
    ]
    assert "assistant↵\n⟦Yes  👍<|im_end|>⟧↵\n" in shown.runs()
    assert "template" not in shown.table() and "row 3" in shown.to_html()
    with pytest.raises(ChatTemplateError, match="2 ids and 1 labels"):
        inspect_row(wrapped(), [1, 2], [1])


def test_a_rows_text_cannot_pass_for_its_marks_or_move_the_cursor():
    ids = wrapped().encode("⟦a⟧\x1b[2J")
    assert inspect_row(wrapped(), ids, [-100] * len(ids)).runs().startswith("\\u27e6a\\u27e7\\x1b[2J\n")


NO_SYSTEM = SOUND.replace("in messages", "in messages if m.role != 'system'")
WITH_SYSTEM = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]


def sources(shown):
    """The text that came from each place, with its message and role."""
    found = {}
    for token in shown.tokens:
        if token.source is not None:
            key = (token.source, token.message, token.role)
            found[key] = found.get(key, "") + token.text
    return found


def test_moved_text_keeps_its_place_and_each_view_says_what_was_done(tmp_path):
    shown = inspect(tokenizer(tmp_path, NO_SYSTEM), WITH_SYSTEM)
    assert sources(shown) == {
        ("messages[0].content", 0, "system"): "Be brief",
        ("messages[1].content", 1, "user"): "Hi",
    }
    [sentence] = shown.to_dict()["rearranged"]
    assert "messages[0]" in sentence and sentence in shown.table() and sentence in html.unescape(shown.to_html())


def test_rearranging_is_the_tokenizers_setting_unless_the_call_says(tmp_path):
    tok = tokenizer(tmp_path, NO_SYSTEM)
    with pytest.raises(ChatTemplateError, match=r"messages\[0\]"):
        inspect(tok, WITH_SYSTEM, rearrange=False)
    tok.rearrange = False
    with pytest.raises(ChatTemplateError, match=r"messages\[0\]"):
        inspect(tok, WITH_SYSTEM)
    assert inspect(tok, WITH_SYSTEM, rearrange=True).rearranged


def test_a_request_in_another_dialect_keeps_its_own_paths():
    tok = with_template(get_format("chatml").source)
    schema = {"type": "object", "properties": {"port": {"type": "string"}}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "High"}
    request = {
        "system": "Be brief",
        "tools": [{"name": "tide", "description": "Tides", "input_schema": schema}],
        "messages": [
            {"role": "user", "content": "Cork?"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "name": "tide", "input": {"port": "Cork"}}],
            },
            {"role": "user", "content": [result, {"type": "text", "text": "Thanks"}]},
        ],
    }
    shown = inspect(tok, request)
    assert [token.id for token in shown.tokens] == tok.apply_chat_template(
        request, add_generation_prompt=True
    ).input_ids
    places = {text: key for key, text in sources(shown).items()}
    assert places["Be brief"] == ("system", None, "system")
    assert places["High"][1:] == (2, "tool") and places["High"][0].startswith("messages[2].content[0]")
    assert places["Thanks"][1:] == (2, "user") and places["Thanks"][0].startswith("messages[2].content[1]")
    assert any(source.startswith("tools[0]") for source, _, _ in sources(shown))


def test_a_requests_own_flags_and_variables_count_unless_the_call_says(tmp_path):
    tok = tokenizer(tmp_path, "{{ greeting }}" + SOUND)
    request = {"messages": CHAT[:1], "add_generation_prompt": False, "chat_template_kwargs": {"greeting": "Hello"}}
    assert inspect(tok, request).text.startswith("Hello") and inspect(tok, request).text.endswith("<|done|>\n")
    assert inspect(tok, request, add_generation_prompt=True).text.endswith("assistant\n")
    assert inspect(tok, request | {"add_generation_prompt": True}, add_generation_prompt=False).text.endswith(">\n")
    assert inspect(tok, {"messages": CHAT, "continue_final_message": True}).text.endswith("👍")
