"""Recording a model's format, and proving that it still holds. Importing this loads no transformers.

`check`, `detect`, `diff` and `inspect` of `chat_templating.analysis` can be imported from here too.
"""

from typing import TYPE_CHECKING, Any

from chat_templating import analysis
from chat_templating.lazy import load_on_use

if TYPE_CHECKING:
    from chat_templating.analysis import check, detect, diff, inspect
    from chat_templating.contract.model_contract import Contract, ContractMismatchError, assert_contract

__all__ = ["Contract", "ContractMismatchError", "assert_contract", "check", "detect", "diff", "inspect"]

# pydantic takes longer to import than an audit takes to run.
_load = load_on_use(__name__, dict.fromkeys(["Contract", "ContractMismatchError", "assert_contract"], "model_contract"))


def __getattr__(name: str) -> Any:
    return getattr(analysis, name) if name in __all__ and name in analysis.__all__ else _load(name)


def __dir__() -> list[str]:
    return __all__
