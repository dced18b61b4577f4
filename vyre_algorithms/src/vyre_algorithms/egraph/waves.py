"""Cuts the passes over an e-graph into launches of bounded size."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import vyre_core as vy
from vyre_algorithms._integers import MAX_U32
from vyre_core.plugin import shown

MAX_WAVES = 1_000_000  # the most steps that a sequence can hold


class ZeroThreadsPerBlock(vy.InvalidLaunch):
    """A launch configuration has blocks of no threads."""


class ZeroMaxBlocksPerLaunch(vy.InvalidLaunch):
    """A launch configuration allows no blocks in a launch."""


class CountOverflow(vy.InvalidLaunch):
    """A count does not fit a u32, or a plan has more waves than a sequence has steps."""


class EGraphKernelPass(enum.Enum):
    """What a kernel gives a lane to: each row, each child of a row, or each class's group."""

    ROW_SCAN = enum.auto()
    CHILD_EDGE_SCAN = enum.auto()
    ECLASS_GROUP_SCAN = enum.auto()


@dataclass(frozen=True)
class EGraphView:
    """The sizes of an e-graph: its rows, their children in all, and the classes that have rows."""

    row_count: int
    child_count: int
    eclass_group_count: int


@dataclass(frozen=True)
class EGraphLaunchConfig:
    """The size of a block, which is a workgroup, and the most blocks in one launch."""

    threads_per_block: int = 256
    max_blocks_per_launch: int = 65535


@dataclass(frozen=True)
class EGraphKernelWave:
    """One launch, over `item_count` items of a pass from `first_item` on."""

    kernel_pass: EGraphKernelPass
    first_item: int
    item_count: int
    blocks: int
    threads_per_block: int


@dataclass(frozen=True)
class EGraphKernelPlan:
    """The waves of all three passes, in order, and their totals."""

    waves: tuple[EGraphKernelWave, ...]
    total_items: int
    total_blocks: int


DEFAULT_CONFIG = EGraphLaunchConfig()


def plan_egraph_kernel_work(
    view: EGraphView, config: EGraphLaunchConfig = DEFAULT_CONFIG
) -> EGraphKernelPlan:
    """Waves that cover each pass's items exactly once. A pass with no items has none.

    For example:

        plan = plan_egraph_kernel_work(EGraphView(600, 0, 10), EGraphLaunchConfig(256, 2))
        [wave.item_count for wave in plan.waves]     # [512, 88, 10]
    """
    threads, blocks = _count(config, "threads_per_block"), _count(config, "max_blocks_per_launch")
    if threads == 0:
        raise ZeroThreadsPerBlock("threads_per_block is 0.", "give 1 or more, such as 256.")
    if blocks == 0:
        raise ZeroMaxBlocksPerLaunch(
            "max_blocks_per_launch is 0.", "give 1 or more, such as 65535."
        )
    items = {
        EGraphKernelPass.ROW_SCAN: _count(view, "row_count"),
        EGraphKernelPass.CHILD_EDGE_SCAN: _count(view, "child_count"),
        EGraphKernelPass.ECLASS_GROUP_SCAN: _count(view, "eclass_group_count"),
    }
    wave_count = sum(-(-count // (threads * blocks)) for count in items.values())
    if wave_count > MAX_WAVES:
        raise CountOverflow(
            f"The plan would have {wave_count:,} waves, and the limit is {MAX_WAVES:,}.",
            "raise threads_per_block or max_blocks_per_launch.",
        )
    waves = tuple(
        wave for kind, count in items.items() for wave in _waves(kind, count, threads, blocks)
    )
    return EGraphKernelPlan(waves, sum(items.values()), sum(wave.blocks for wave in waves))


def _waves(
    kernel_pass: EGraphKernelPass, items: int, threads: int, max_blocks: int
) -> Iterator[EGraphKernelWave]:
    for first in range(0, items, threads * max_blocks):
        count = min(items - first, threads * max_blocks)
        yield EGraphKernelWave(kernel_pass, first, count, -(-count // threads), threads)


def _count(owner: object, name: str) -> int:
    value = getattr(owner, name, None)
    if not isinstance(value, Integral) or int(value) < 0:
        raise vy.InvalidLaunch(
            f"{name} is {shown(value)} in the {type(owner).__name__} that was given.",
            "give an EGraphView and an EGraphLaunchConfig of integers, 0 or more.",
        )
    if int(value) > MAX_U32:
        raise CountOverflow(f"{name} does not fit a u32.", f"keep it to {MAX_U32:,} or less.")
    return int(value)
