import re
from itertools import groupby

import pytest

from chat_templating import ChatTemplate, ChatTemplateError
from chat_templating.template.markers import any_of
from tests import chats
from tests.chats import AGAIN, ASK, CALL, FINAL, REPLY, RESULT, assistant, user
from tests.support import (
    built,
    corpus_template,
    corpus_templates,
    needs_corpus,
    reference,
    wrapped,
)

CHATML = "{%% for m in messages %%}<|im_start|>{{ m.role }}\n%s{%% endfor %%}"
CHATML += "{%% if add_generation_prompt %%}<|im_start|>assistant\n%s{%% endif %%}"
MARKED = CHATML % (
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}{% endgeneration %}"
    "{% else %}{{ m.content }}{% endif %}<|im_end|>",
    "",
)


def learned(messages, tokenizer=None, **options):
    tokenizer = tokenizer or built()
    encoded = tokenizer.apply_chat_template(messages, return_assistant_tokens_mask=True, return_labels=True, **options)
    pairs = list(zip(encoded["input_ids"], encoded["assistant_masks"], strict=True))
    assert encoded["labels"] == [token_id if on else -100 for token_id, on in pairs]
    return [tokenizer.decode([pair[0] for pair in run]) for on, run in groupby(pairs, key=lambda pair: pair[1]) if on]


BOTH = ["Bowline.<|im_end|>", "Clove hitch.<|im_end|>"]


@pytest.mark.parametrize(
    ("messages", "options", "expected"),
    [
        ([ASK, REPLY, AGAIN, FINAL], {}, BOTH),
        ([ASK, REPLY, FINAL], {"add_generation_prompt": True}, BOTH),
        ([ASK, REPLY, AGAIN, FINAL], {"train_on": "last"}, BOTH[1:]),
        ([ASK, REPLY | {"weight": 0}, AGAIN, FINAL | {"weight": 1}], {}, BOTH[1:]),
        ([ASK, REPLY, AGAIN, FINAL | {"loss": False}], {}, BOTH[:1]),
        ([user("a"), assistant("a"), user(""), assistant("")], {}, ["a<|im_end|>", "<|im_end|>"]),
        ([ASK, assistant("你好 🌊")], {}, ["你好 🌊<|im_end|>"]),
        ([ASK, assistant("a<|im_end|>b")], {}, ["a<|im_end|>b<|im_end|>"]),
        ([ASK, REPLY, AGAIN, assistant("Clo")], {"continue_final_message": True}, [BOTH[0], "Clo"]),
        ([ASK], {}, []),
        ([ASK, REPLY, AGAIN, FINAL], {"chat_template": MARKED}, ["Bowline.", "Clove hitch."]),
        ([ASK, REPLY, AGAIN, FINAL], {"chat_template": MARKED, "train_on": "last"}, ["Clove hitch."]),
        ([ASK, assistant("Bow")], {"chat_template": MARKED, "continue_final_message": True}, ["Bow"]),
    ],
)
def test_what_is_learned(messages, options, expected):
    assert learned(messages, **options) == expected


def test_train_on_all():
    whole = built().apply_chat_template([ASK, REPLY], tokenize=False)
    assert learned([ASK, REPLY], train_on="all") == [whole]
    assert learned([ASK, REPLY | {"weight": 0}], train_on="all") == whole.split(BOTH[0])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        # The space before the reply shares a token with its first word.
        (
            "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
            "{{ 'assistant: ' if add_generation_prompt }}",
            [" Bowline.<|im_end|>", " Clove hitch.<|im_end|>"],
        ),
        (CHATML % ("{{ m.content | title }}<|im_end|>", ""), [BOTH[0], "Clove Hitch.<|im_end|>"]),
        # The next header ends a turn.
        (
            "{% for m in messages %}{{ '<repo_name>' if m.role == 'user' else '<filename>' }}{{ m.content }}"
            "{% endfor %}{{ '<filename>' if add_generation_prompt }}",
            ["Bowline.<repo_name>", "Clove hitch."],
        ),
        # The whole text is built in a variable, and no marker is a token.
        (
            "{% set ns = namespace(text='') %}{% for m in messages %}{% set ns.text = ns.text ~ "
            "('[Q] %s [A]' if m.role == 'user' else ' %s [END]') % m.content %}{% endfor %}{{ ns.text | trim }}",
            [" Bowline. [END]", " Clove hitch. [END]"],
        ),
        # The prompt opens the reasoning block, so the model does not.
        (
            CHATML % ("{{ '<filename></x>' if m.role == 'assistant' }}{{ m.content }}<|im_end|>", "<filename>"),
            ["</x>Bowline.<|im_end|>", "</x>Clove hitch.<|im_end|>"],
        ),
    ],
)
def test_formats(source, expected):
    assert learned([ASK, REPLY, AGAIN, FINAL], chat_template=source) == expected


def test_a_result_inside_the_assistants_turn_is_not_learned():
    source = (
        "{% for m in messages %}{% if m.role == 'tool' %}{{ m.content }}<issue_closed>{% else %}"
        "{% if loop.first or loop.previtem.role != 'tool' %}<|im_start|>{{ m.role + '\n' }}{% endif %}{{ m.content }}"
        "{% if m.tool_calls %}{{ m.tool_calls[0].function.name }}({{ m.tool_calls[0].function.arguments | tojson }})"
        "<issue_start>{% else %}<|im_end|>{% endif %}{% endif %}{% endfor %}"
        "{% if add_generation_prompt and messages[-1].role != 'tool' %}<|im_start|>assistant\n{% endif %}"
    )
    assert learned([ASK, CALL, RESULT, REPLY], chat_template=source) == [
        'tide_table({"port": "Cork", "days": 2})<issue_start>',
        "Bowline.<|im_end|>",
    ]


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_end_of_turn_is_learned_and_the_same_token_as_padding_is_not(side):
    tokenizer = built()
    assert tokenizer.pad_token == "<|im_end|>"
    batch = tokenizer.apply_chat_template(
        [[ASK, REPLY], [ASK, REPLY, AGAIN, FINAL]],
        padding=True,
        padding_side=side,
        return_labels=True,
        return_tensors="pt",
    )
    assert [tokenizer.decode(row[row != -100]) for row in batch["labels"]] == [BOTH[0], "".join(BOTH)]


def test_truncation_moves_the_mask_and_never_empties_it():
    length = len(built().apply_chat_template([ASK, REPLY])["input_ids"])
    assert learned([ASK, REPLY, AGAIN, FINAL], truncation=True, max_length=length - 2) == ["Bowline."]
    with pytest.raises(ChatTemplateError, match="max_length=8"):
        learned([ASK, REPLY], truncation=True, max_length=8)


def test_bad_options():
    with pytest.raises(ChatTemplateError, match="train_on"):
        learned([ASK, REPLY], train_on="user")
    with pytest.raises(ChatTemplateError, match="tokenize=True"):
        learned([ASK, REPLY], tokenize=False)


@needs_corpus
@pytest.mark.parametrize("name", corpus_templates("templates_marked"))
def test_marked_templates_give_transformers_masks(name):
    options = {"chat_template": corpus_template(name, "templates_marked"), "return_assistant_tokens_mask": True}
    messages = [message | {"content": chats.parts(message["content"])} for message in (ASK, REPLY, AGAIN, FINAL)]
    if name not in ("idefics3_training", "llava_next_training"):
        messages = [ASK, REPLY, AGAIN, FINAL]
    ours, theirs = (load("llama3_1").apply_chat_template(messages, **options) for load in (wrapped, reference))
    assert dict(ours) == dict(theirs)


@needs_corpus
@pytest.mark.parametrize("name", corpus_templates("templates_marked"))
def test_we_learn_no_more_than_a_marked_copy_does_but_the_stop(name):
    templates = [ChatTemplate(corpus_template(name.removesuffix("_training")))]
    templates.append(ChatTemplate(corpus_template(name, "templates_marked")))
    for chat in chats.STANDARD.values():
        renderers = [template.renderer(chat.get("tools"), allow_dropped=True, **chats.TOKENS) for template in templates]
        try:
            renderings = [renderer.trace(chat["messages"]) for renderer in renderers]
        except ChatTemplateError:
            continue
        if renderings[0].text == renderings[1].text:
            derived, marked = (
                {at for start, end in renderer.learned(rendering, "assistant") for at in range(start, end)}
                for renderer, rendering in zip(renderers, renderings, strict=True)
            )
            extra = "".join(renderings[0].text[at] for at in sorted(derived - marked))
            assert not re.sub(any_of(renderers[0].turn_format.stops), "", extra)


def test_no_mask_is_guessed_where_the_frame_cannot_be_learned():
    source = "{{ raise_exception('Too short') if messages | length < 4 }}" + CHATML % ("{{ m.content }}<|im_end|>", "")
    with pytest.raises(ChatTemplateError, match="generation"):
        learned([ASK, REPLY, AGAIN, FINAL], chat_template=source)
