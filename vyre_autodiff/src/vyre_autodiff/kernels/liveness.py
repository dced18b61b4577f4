"""Which values and effects some results need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from vyre_autodiff.kernels.effects import Buffer, Carried, Effect, Loop, Read, Write, all_effects
from vyre_autodiff.kernels.values import Region, Value

Item = Value | Effect | Carried


def needed(top: Region, results: Iterable[Item]) -> set[Item]:
    """All that the results depend on, in a kernel whose body is `top`."""
    needs: dict[Item, list[Item]] = defaultdict(list)
    writes: dict[Buffer, list[Item]] = defaultdict(list)
    for effect, region in all_effects(top):
        needs[effect] += [region.loop] if region.loop else []
        if isinstance(effect, Read):
            needs[effect.result].append(effect)
            needs[effect] += (*effect.index, effect.when)
        elif isinstance(effect, Write):
            needs[effect] += (*effect.index, effect.value, effect.when)
            writes[effect.buffer].append(effect)
        else:
            _note_loop(effect, needs)
    found, waiting = set[Item](), list(results)
    while waiting:
        if (item := waiting.pop()) not in found:
            found.add(item)
            waiting += needs.get(item, ())
            waiting += item.args if isinstance(item, Value) else ()
            waiting += writes.pop(item.buffer, ()) if isinstance(item, Read) else ()
    return found


def _note_loop(loop: Loop, needs: dict[Item, list[Item]]) -> None:
    if loop.goes_on:
        needs[loop] += (loop.goes_on.first, loop.goes_on.next)
        needs[loop.trips].append(loop)
    else:
        needs[loop].append(loop.trips)
    for each in loop.carried:
        needs[each] += (each.first, each.next, loop)
        needs[each.inside].append(each)
        needs[each.last].append(each)
    for popped, pushed in loop.popped.items():
        assert loop.reverses is not None
        needs[popped] += (pushed, loop.reverses, loop)


def pushed(top: Region, live: set[Item]) -> dict[Loop, list[Value]]:
    """What each forward loop has to put on the stack in every iteration."""
    loops = (effect for effect, _ in all_effects(top) if isinstance(effect, Loop))
    found = {x.reverses: [v for root, v in x.popped.items() if root in live] for x in loops}
    return {loop: values for loop, values in found.items() if loop and values}
