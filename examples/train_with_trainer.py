"""Prepare a few chats, then train on them for a few steps with transformers' Trainer."""

import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, DataCollatorWithPadding, Trainer, TrainingArguments

from chat_templating import AutoChatTokenizer
from chat_templating.training import load_prepared, prepare

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = [
    {"prompt": "Where do I return a parcel?", "completion": "At desk 4."},
    {"prompt": "When do you open on Sundays?", "completion": "We open at ten, and close at four."},
]

torch.set_num_threads(1)  # Batches this small gain nothing from more.
tok = AutoChatTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
# Training only the last layer keeps the example quick on a CPU.
model.requires_grad_(False)
model.model.layers[-1].requires_grad_(True)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "train.parquet")
    summary = prepare(tok, ROWS, path)
    print(f"{summary.rows} rows, {summary.learned_tokens} of {summary.tokens} tokens learned")

    trainer = Trainer(
        model,
        TrainingArguments(folder, max_steps=3, learning_rate=1e-3, logging_steps=1, save_strategy="no", use_cpu=True),
        train_dataset=load_prepared(path, tok),
        # It calls tok.pad, which pads labels with -100.
        data_collator=DataCollatorWithPadding(tok),
    )
    trainer.train()

losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
assert losses[-1] < losses[0], losses
