"""The strings that `tokenize=False` returns. Their class tells our tokenizer what they are."""


class PromptText(str):
    """A rendered chat. A tokenizer with our mixin adds no BOS or EOS to it."""


class OpenPromptText(PromptText):
    """One that a model is to go on with: a batch of them pads left, and its end is never cut off."""
