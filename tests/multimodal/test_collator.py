import json
import pickle

import datasets
import pytest
import transformers

from chat_templating.errors import ChatTemplateError
from chat_templating.training import ChatCollator, masks_for_trl
from tests.multimodal.processors import (
    TENSORS,
    assert_same,
    every_processor,
    image,
    learned_text,
    medium,
    ours,
    picture,
    plain_tiny,
    reply,
    tiny,
    tiny_model,
    user,
)

BARE = {"type": "image"}
ANSWER = {"role": "assistant", "content": "Bowline"}


def asks(text):
    return {"role": "user", "content": text}


def test_each_layout_gives_the_same_batch(tmp_path):
    picture().save(tmp_path / "knot.png")
    sharegpt = [{"from": "human", "value": "<image>Name a knot"}, {"from": "gpt", "value": "Bowline"}]
    rows = [
        {"messages": [user(image(picture()), "Name a knot"), ANSWER]},
        {"messages": [user(BARE, "Name a knot"), ANSWER], "images": [picture()]},
        {"messages": [user(BARE | {"text": None, "index": 0}, "Name a knot"), ANSWER], "image": picture()},
        {"messages": [asks("Name a knot"), ANSWER], "images": [picture()]},
        {"prompt": [asks("Name a knot")], "completion": [ANSWER], "image": picture()},
        {"messages": [asks("<image>Name a knot"), ANSWER], "images": ["knot.png"]},
        {"conversations": sharegpt, "images": json.dumps(["knot.png"]), "id": 7},
        {
            "instruction": "<image>Name a knot",
            "output": "Bowline",
            "images": [{"bytes": None, "path": str(tmp_path / "knot.png")}],
        },
    ]
    collator = pickle.loads(pickle.dumps(ChatCollator(plain_tiny(), media_folder=tmp_path)))
    expected = tiny().apply_chat_template([rows[0]["messages"]], return_labels=True, **TENSORS)
    assert learned_text(collator.processor, expected["labels"][0]) == "Bowline<|im_end|>"
    for row in rows:
        assert_same(collator([row]), expected)


def test_tags_place_images_in_their_turns_and_are_text_without_images():
    collator = ChatCollator(tiny())
    row = {"messages": [asks("a<image>"), ANSWER, asks("<image>b"), ANSWER], "images": [picture(), picture(1)]}
    parts = [user("a", image(picture())), ANSWER, user(image(picture(1)), "b"), ANSWER]
    assert_same(collator([row]), collator([{"messages": parts}]))
    assert collator.processor.image_token_id not in collator([row | {"images": []}])["input_ids"]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (
            {"messages": [asks("<image><image>"), ANSWER], "images": [picture()]},
            "`images` holds 1, but .* places for 2",
        ),
        ({"messages": [user(BARE, "a"), ANSWER]}, "only a placeholder"),
        ({"messages": [asks("a"), ANSWER], "images": ["absent.png"]}, r"images\[0\] cannot be used"),
        ({"messages": [asks("a")], "images": [picture()]}, "nothing to learn"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "preference pair"),
        ({}, "remove_unused_columns=False"),
    ],
)
def test_a_row_that_cannot_be_learned_is_named(row, reason):
    with pytest.raises(ChatTemplateError, match=rf"conversation\[1\].*{reason}"):
        ChatCollator(tiny())([{"messages": [asks("a"), ANSWER]}, row])


@every_processor
def test_a_batch_mixes_text_and_media(name):
    kind, source = next(item for item in medium(name).items() if item[0] != "type")
    rows = [
        {"messages": [asks("Name a knot."), ANSWER]},
        {"messages": [asks("And this?"), ANSWER], f"{kind}s": [source]},
    ]
    chats = [rows[0]["messages"], [user(medium(name), "And this?"), reply("Bowline")]]
    expected = ours(name).apply_chat_template(chats, padding=True, padding_side="right", return_labels=True, **TENSORS)
    assert_same(ChatCollator(ours(name))(rows), expected)


def data():
    messages = [[asks("Name a knot"), ANSWER], [asks("Another one"), ANSWER]]
    return datasets.Dataset.from_dict({"messages": messages, "images": [[picture()], []]})


def settings(folder):
    return {
        "output_dir": folder,
        "max_steps": 1,
        "use_cpu": True,
        "report_to": [],
        "save_strategy": "no",
        "bf16": False,
    }


def assert_a_step_trains_on_images(trainer):
    weight = trainer.model.model.multi_modal_projector.linear_1.weight
    before = weight.detach().clone()
    assert trainer.train().training_loss > 0 and not weight.equal(before)


def test_trainer_takes_a_step(tmp_path):
    processor = tiny()
    arguments = transformers.TrainingArguments(remove_unused_columns=False, **settings(tmp_path))
    assert_a_step_trains_on_images(
        transformers.Trainer(tiny_model(processor), arguments, ChatCollator(processor), data())
    )


@pytest.mark.parametrize("way", ["collator", "masks", "masks for text"])
def test_trl_takes_a_step_on_the_replies_alone(way, tmp_path):
    from trl import SFTConfig, SFTTrainer

    processor = tiny()
    template, rows = processor.chat_template, data().remove_columns(["images"] if way == "masks for text" else [])
    if way == "collator":
        config = SFTConfig(
            remove_unused_columns=False, dataset_kwargs={"skip_prepare_dataset": True}, **settings(tmp_path)
        )
        trainer = SFTTrainer(tiny_model(processor), config, ChatCollator(processor), rows, processing_class=processor)
    else:
        with masks_for_trl(processor):
            config = SFTConfig(assistant_only_loss=True, **settings(tmp_path))
            try:
                trainer = SFTTrainer(tiny_model(processor), config, train_dataset=rows, processing_class=processor)
            except ValueError as error:
                if "requires transformers" in str(error):
                    pytest.skip(f"TRL refuses: {error}")
                raise
    assert processor.chat_template == template
    batch = trainer.data_collator(list(trainer.train_dataset))
    assert [learned_text(processor, labels) for labels in batch["labels"]] == ["Bowline<|im_end|>"] * 2
    if way != "masks for text":
        assert_a_step_trains_on_images(trainer)
