"""Recording a model's format, proving that it still holds, and showing it. Importing this loads no transformers."""

from typing import TYPE_CHECKING

from chat_templating.lazy import load_on_use

if TYPE_CHECKING:
    from chat_templating.contract.audit import check
    from chat_templating.contract.comparison import diff
    from chat_templating.contract.detection import detect
    from chat_templating.contract.inspection import inspect
    from chat_templating.contract.model_contract import Contract, assert_contract
    from chat_templating.contract.report import ContractMismatchError

__all__ = ["Contract", "ContractMismatchError", "assert_contract", "check", "detect", "diff", "inspect"]

# pydantic takes longer to import than an audit takes to run.
_HOMES = {
    "Contract": "model_contract",
    "ContractMismatchError": "report",
    "assert_contract": "model_contract",
    "check": "audit",
    "detect": "detection",
    "diff": "comparison",
    "inspect": "inspection",
}
__getattr__ = load_on_use(__name__, _HOMES)
