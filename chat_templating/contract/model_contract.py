"""`Contract`: a model's format as a file that can be committed and checked."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chat_templating.contract.generation import check_generation
from chat_templating.contract.loading import load_tokenizer
from chat_templating.contract.recording import record
from chat_templating.contract.report import ContractMismatchError, Report
from chat_templating.contract.schema import Terms
from chat_templating.contract.subject import Subject
from chat_templating.contract.verification import verify_terms
from chat_templating.contract.yaml_file import read_terms, to_yaml
from chat_templating.errors import ChatTemplateError
from chat_templating.storage.atomic import replacing


@dataclass(frozen=True)
class Contract:
    """`terms` has an attribute for each key of the file. `path` is where it was loaded from."""

    terms: Terms
    path: Path | None = field(default=None, compare=False)

    @classmethod
    def from_tokenizer(cls, tok: Any) -> "Contract":
        """Record the format of any transformers tokenizer."""
        return cls(record(Subject.of(tok)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Contract":
        return cls(read_terms(path), Path(path))

    def to_yaml(self) -> str:
        return to_yaml(self.terms)

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as draft:
            draft.write_text(self.to_yaml(), encoding="utf-8", newline="\n")

    def compare(self, tok: Any, model: Any = None) -> Report:
        """As `verify`, but differences are returned and not raised."""
        subject = Subject.of(tok)
        report = verify_terms(self.terms, subject)
        if model is not None and not subject.fault:
            check_generation(subject, model, report)
        return report

    def verify(self, tok: Any, model: Any = None) -> Report:
        """Raise a `ContractMismatchError` that lists each difference. With `model`, also run the generation check."""
        report = self.compare(tok, model)
        if not report.ok:
            error = ContractMismatchError(str(report))
            error.report = report
            raise error
        return report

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


def assert_contract(path: str | os.PathLike[str], tok: Any = None, model: Any = None) -> None:
    """Fail a test with each difference. `tok` is a tokenizer, a Hub id or a folder; by default the contract's own."""
    __tracebackhide__ = True
    contract = Contract.load(path)
    report = contract.compare(load_tokenizer(*contract.own_model()) if tok is None else load_tokenizer(tok), model)
    if not report.ok:
        raise AssertionError(f"The contract {os.fspath(path)} does not hold.\n{report}")
