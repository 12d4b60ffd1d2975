"""`Contract`: a model's format as a file that can be committed and checked."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.report import Report
from chat_templating.analysis.sources import NameOrTokenizer
from chat_templating.contract.recording import record
from chat_templating.contract.schema import Terms
from chat_templating.contract.verification import verify_terms
from chat_templating.contract.yaml_file import read_terms, to_yaml
from chat_templating.errors import ChatTemplateError
from chat_templating.loading import is_name, load_processor, load_tokenizer
from chat_templating.storage.atomic import replacing

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


class ContractMismatchError(ChatTemplateError):
    """A tokenizer or a model breaks the contract. `report` holds each difference."""

    report: Report


@dataclass(frozen=True)
class Contract:
    """`terms` has an attribute for each key of the file. `path` is where it was loaded from."""

    terms: Terms
    path: Path | None = field(default=None, compare=False)

    @classmethod
    def from_tokenizer(cls, tok: "PreTrainedTokenizerBase") -> "Contract":
        """Record the format of any transformers tokenizer, or processor."""
        return cls(record(tok))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Contract":
        """Read a contract of any format version so far, or one typed by hand."""
        return cls(read_terms(path), Path(path))

    def to_yaml(self) -> str:
        """The text that `save` writes."""
        return to_yaml(self.terms)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file whole, or not at all."""
        with replacing(path) as draft:
            draft.write_text(self.to_yaml(), encoding="utf-8", newline="\n")

    def compare(self, tok: "PreTrainedTokenizerBase", model: "PreTrainedModel | None" = None) -> Report:
        """As `verify`, but differences are returned and not raised."""
        model_format = ModelFormat.of(tok)
        report = verify_terms(self.terms, model_format)
        if model is not None and not model_format.fault:
            # It needs torch, which the other checks do without.
            from chat_templating.contract.generation import check_generation

            check_generation(model_format, model, report)
        return report

    def verify(self, tok: "PreTrainedTokenizerBase", model: "PreTrainedModel | None" = None) -> Report:
        """Raise a `ContractMismatchError` that lists each difference. With `model`, also run the generation check."""
        report = self.compare(tok, model)
        if not report.ok:
            error = ContractMismatchError(str(report))
            error.report = report
            raise error
        return report

    def load_subject(self, name: NameOrTokenizer, revision: str | None = None, subfolder: str | None = None) -> Any:
        """A model's processor if the contract was recorded from one, and else its tokenizer."""
        load = load_processor if self.terms.media is not None and is_name(name) else load_tokenizer
        return load(name, revision, subfolder=subfolder)

    def own_model(self) -> tuple[str, str | None]:
        """The model to verify when none is named, and its revision.

        That is the branch that was recorded and not its commit, because a new commit is what a contract is to catch.
        """
        name = self.terms.model_id
        if not name:
            raise ChatTemplateError("The contract's model_contract.model_id is empty, so name the model to verify.")
        if self.path is not None and not Path(name).exists() and (self.path.parent / name).is_dir():
            return str(self.path.parent / name), None
        return name, self.terms.requested_revision


def assert_contract(
    path: str | os.PathLike[str], tok: "NameOrTokenizer | None" = None, model: "PreTrainedModel | None" = None
) -> None:
    """Fail a test with each difference. `tok` is a tokenizer, a Hub id or a folder; by default the contract's own."""
    __tracebackhide__ = True
    contract = Contract.load(path)
    if tok is None:
        tok = contract.load_subject(*contract.own_model(), subfolder=contract.terms.subfolder)
    report = contract.compare(contract.load_subject(tok), model)
    if not report.ok:
        raise AssertionError(f"The contract {os.fspath(path)} does not hold.\n{report}")
