"""Data sets to training rows. Importing this loads neither transformers, pyarrow nor datasets."""

from chat_templating.training.single_chat import read_chat

__all__ = ["read_chat"]
