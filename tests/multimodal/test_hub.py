"""A processor's template on the Hub."""

import json

import pytest
import transformers

from chat_templating import AutoChatProcessor, storage
from tests.multimodal.processors import TEMPLATE, tiny
from tests.storage.loopback_hub import hub

__all__ = ["hub"]

REPO = "owner/model"


@pytest.mark.parametrize("method", ["push_chat_template", "push_to_hub"])
def test_a_push_leaves_no_stale_copy(method, hub, tmp_path):
    tiny().save_pretrained(tmp_path / "model")
    (tmp_path / "model" / "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    hub.add(REPO, tmp_path / "model")
    processor = AutoChatProcessor.from_pretrained(REPO)
    processor.chat_template = changed = f"New {TEMPLATE}"
    getattr(processor, method)(REPO)
    loaded = transformers.AutoProcessor.from_pretrained(REPO)
    assert loaded.chat_template == loaded.tokenizer.chat_template == changed
    assert storage.read_templates(REPO).disagreements == []
