"""Counts what one step launches, in the text of a block that XLA has compiled for a GPU."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_BYTES_A_SECOND, _SHORTEST_KERNEL = 3e12, 2e-6  # An H100's memory, and seconds for a launch.
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_CONTROL = {"while", "conditional", "call", "async-start"}
_TRANSFERS = {"send", "recv", "infeed", "outfeed"}
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.+?) ([a-z][a-z-]*)\((.*?)\)(.*)")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+?(\d+)\w*)\[([\d,]*)\]")


class Instruction(NamedTuple):
    """A line of a computation."""

    op: str
    result: str  # Its type.
    moved: int  # The bytes of its operands and its result.
    attributes: str


def count(text: str) -> dict[str, float]:
    """The figures of the loop in the entry computation. An inner loop's body counts once."""
    computations = _parsed(text)
    (loop,) = [line for line in computations["ENTRY"] if line.op == "while"]
    step = list(_within(loop, computations))
    kernels = [
        line.moved
        for line in step
        if line.op not in _FREE | _CONTROL and not line.op.endswith("-done")
    ]
    seconds = sum(max(moved / _BYTES_A_SECOND, _SHORTEST_KERNEL) for moved in kernels)
    return {
        "kernels": len(kernels),
        "gigabytes": round(sum(kernels) / 1e9, 2),
        "milliseconds": round(1000 * seconds, 1),
        "loops": sum(line.op == "while" for line in step),
        "host_trips": sum(map(_needs_the_host, step)),
    }


def _needs_the_host(line: Instruction) -> bool:
    """The host picks a branch, and ends a loop of unknown length. S(5) is its memory."""
    open_loop = line.op == "while" and "known_trip_count" not in line.attributes
    return open_loop or line.op in {"conditional", *_TRANSFERS} or "S(5)" in line.result


def _within(line: Instruction, computations: dict[str, list[Instruction]]) -> Iterator[Instruction]:
    for name in re.findall(r"%([\w.-]+)", line.attributes) if line.op in _CONTROL else []:
        for inner in computations.get(name, []):
            yield inner
            yield from _within(inner, computations)


def _parsed(text: str) -> dict[str, list[Instruction]]:
    computations: dict[str, list[Instruction]] = {}
    sizes: dict[str, int] = {}
    for line in text.splitlines():
        if start := re.match(r"(?:(ENTRY) )?%(\S+) \(", line):
            lines = computations[start[1] or start[2]] = []
        elif found := _INSTRUCTION.match(line):
            name, result, op, operands, attributes = found.groups()
            sizes[name] = _size(result)
            read = sum(sizes[operand] for operand in re.findall(r"%([\w.-]+)", operands))
            lines.append(Instruction(op, result, read + sizes[name], attributes))
    return computations


def _size(result: str) -> int:
    return sum(
        int(bits or 8) * math.prod(map(int, re.findall(r"\d+", sides))) // 8
        for bits, sides in _ARRAY.findall(result)
    )
