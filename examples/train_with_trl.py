"""Train for a few steps with TRL's SFTTrainer: on prepared rows, then on raw chats with `assistant_only_loss`."""

import os
import tempfile
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL reports each trainer that is constructed.

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM
from trl import SFTConfig, SFTTrainer

from chat_templating import AutoChatTokenizer
from chat_templating.training import load_prepared, masks_for_trl, prepare

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # Its template has no {% generation %} tags.
CHATS = Dataset.from_list(
    [
        {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
        for question, answer in [("Which platform for the coast?", "Platform 9."), ("Is there a lift?", "Yes, two.")]
    ]
)
QUICK_ON_A_CPU = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "save_strategy": "no"}

torch.set_num_threads(1)  # Batches this small gain nothing from more.
tok = AutoChatTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
model.requires_grad_(False)
model.model.layers[-1].requires_grad_(True)

with tempfile.TemporaryDirectory() as folder:
    # Prepared rows carry their labels, so assistant_only_loss stays off, and so does TRL's own cut.
    path = Path(folder, "train.parquet")
    prepare(tok, CHATS, path, max_length=512)
    config = SFTConfig(folder, max_steps=2, learning_rate=1e-3, max_length=None, **QUICK_ON_A_CPU)
    on_prepared = SFTTrainer(model, config, train_dataset=load_prepared(path, tok), processing_class=tok)
    first_loss = on_prepared.train().training_loss

    config = SFTConfig(folder, max_steps=2, learning_rate=1e-3, assistant_only_loss=True, **QUICK_ON_A_CPU)
    with masks_for_trl(tok):
        on_chats = SFTTrainer(model, config, train_dataset=CHATS, processing_class=tok)
    second_loss = on_chats.train().training_loss

    assert list(on_chats.train_dataset["labels"]) == list(on_prepared.train_dataset["labels"])
    assert second_loss < first_loss
