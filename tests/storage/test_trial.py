import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.trial import try_template
from tests.support import corpus_template, corpus_templates, needs_corpus

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def looping(body):
    return "{% for m in messages %}{{ m.content }}\n" + body + "\n{% endfor %}"


@pytest.mark.parametrize(
    "condition", ["true", "m.role == 'system'", "m.role == 'assistant'", "tools", "not add_generation_prompt"]
)
def test_a_mistake_in_any_common_branch_is_found(condition):
    with pytest.raises(ChatTemplateError, match="line 2"):
        try_template(looping(f"{{% if {condition} %}}{{{{ m.content | trimm }}}}{{% endif %}}"), TOKENS)


def test_a_token_that_the_model_lacks_is_found():
    with pytest.raises(ChatTemplateError, match="bos_token"):
        try_template(looping("{{ bos_token + m.role }}"), {})


@pytest.mark.parametrize("source", ["", "Some notes.", "{{ raise_exception('No') }}", "{% include 'other' %}"])
def test_a_file_that_renders_no_chat_is_refused(source):
    with pytest.raises(ChatTemplateError) as caught:
        try_template(source, TOKENS)
    assert "allow_dropped" not in str(caught.value)


@pytest.mark.parametrize(
    "source",
    [
        looping("{% if m.role == 'system' %}{{ raise_exception('No system messages') }}{% endif %}"),
        looping("{% for tool in tools %}{{ tool | tojson }}{% endfor %}"),
        looping("{% for document in documents %}{{ document | tojson }}{% endfor %}"),
        "{{ messages[-1].content }}",
    ],
)
def test_a_template_may_take_only_some_chats(source):
    assert "capital of France" in try_template(source, TOKENS)


@needs_corpus
@pytest.mark.parametrize("name", corpus_templates())
def test_every_real_template_passes(name):
    assert "capital of France" in try_template(corpus_template(name), TOKENS)
