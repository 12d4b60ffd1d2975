"""Jinja's operators, where a template needs more than Python's: limits, origins, and a record of derivations."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup, escape

from chat_templating.engine.costs import check_bits, check_cost
from chat_templating.engine.limits import ITEM_SIZE
from chat_templating.engine.origins import carry_origins
from chat_templating.engine.run import Run
from chat_templating.engine.traced import Traced

_REMEMBERED_SUMS = 8


def apply(run: Run, operation: Callable[..., Any], *args: Any) -> Any:
    result = operation(*args)
    if isinstance(result, (str, bytes)):
        run.allow(len(result))
    return carry_origins(result, operation, args, {}) if run.tracing and isinstance(result, str) else result


def text(run: Run, value: Any) -> str:
    """`str(value)`."""
    if type(value) is str or type(value) is Traced:
        return value
    return run.derived(apply(run, str, value), value)


def escaped(run: Run, value: Any) -> str:
    return run.derived(apply(run, escape, value), value)


def add(run: Run, operands: Sequence[Any]) -> Any:
    """A chain of `+`."""
    for operand in operands:
        if type(operand) is not str and type(operand) is not Traced:
            break
    else:
        return run.join(operands)
    total = operands[0]
    for operand in operands[1:]:
        total = _add_two(run, total, operand)
    return total


def _add_two(run: Run, left: Any, right: Any) -> Any:
    if not isinstance(left, (list, tuple)):
        total = apply(run, operator.add, left, right)
        if isinstance(total, str):
            run.derivations.append((total, (left, right)))
        return total
    if run.sums is None:
        run.sums = {}
    _, left_size = run.sums.pop(id(left), None) or (left, run.size_of(left))
    size = left_size + run.size_of(right)
    run.allow(size)
    total = left + right
    if len(run.sums) >= _REMEMBERED_SUMS:
        # Measuring the shortest again costs least.
        shortest, _ = min(run.sums.values(), key=operator.itemgetter(1))
        del run.sums[id(shortest)]
    run.sums[id(total)] = (total, size)
    return total


def concat(run: Run, operands: Sequence[Any], autoescape: bool = False) -> str:
    """A chain of `~`."""
    if autoescape and any(isinstance(operand, Markup) for operand in operands):
        return add(run, [escaped(run, operand) for operand in operands])
    return run.join([operand if isinstance(operand, str) else text(run, operand) for operand in operands])


def multiply(run: Run, left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        check_bits(left.bit_length() + right.bit_length())
    elif isinstance(left, int) or isinstance(right, int):
        count, repeated = (left, right) if isinstance(left, int) else (right, left)
        run.allow(count * run.size_of(repeated))
    return apply(run, operator.mul, left, right)


def power(run: Run, base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:
        check_bits((base.bit_length() - 1) * exponent)
    return base**exponent


def modulo(run: Run, left: Any, right: Any) -> Any:
    if not isinstance(left, (str, bytes)):
        return left % right
    check_cost(run, "format", left, list(right) if isinstance(right, tuple) else [right])
    return apply(run, operator.mod, left, right)


def items_of(run: Run, iterable: Any) -> list[Any]:
    """What a loop goes over, as a list."""
    if isinstance(iterable, str):
        run.allow(len(iterable) * ITEM_SIZE)
    return list(iterable)
