"""Copy coalescing: a value shares its variable with those that it is handed to, unless both are live at once."""

from __future__ import annotations

from ndscript.runtime.core.pacing import checkpoint
from ndscript.runtime.mir import flow, nodes
from ndscript.runtime.mir.liveness import Liveness
from ndscript.runtime.mir.nodes import Constant, Function, Value, walk


def coalesced(function: Function, liveness: Liveness) -> flow.Partition:
    """The values that may share a variable."""
    operations = list(walk(function.body.operations))
    blocks = [function.body, *(block for operation in operations for block in operation.blocks)]
    # What is live where a value is assigned, and what is assigned with it.
    beside = {value: (liveness.within[block], block.parameters) for block in blocks for value in block.parameters}
    beside |= {value: (liveness.after[each], each.results) for each in operations for value in each.results}
    shared, members, rivals = flow.Partition(), dict[Value, set[Value]](), dict[Value, set[Value]]()
    # A copy at the end of each round costs the most.
    transfers = sorted(flow.transfers(function.body).items(), key=lambda pair: isinstance(pair[0], nodes.Loop))
    for operation, targets in transfers:
        for pair in zip(targets, map(liveness.origin, operation.operands)):
            checkpoint()
            one, other = map(shared.leader, pair)
            if one is other or type(other) is Constant:
                continue
            for value in (one, other):
                if value not in members:
                    members[value], rivals[value] = {value}, {*beside[value][0], *beside[value][1]} - {value}
            if members[one].isdisjoint(rivals[other]) and members[other].isdisjoint(rivals[one]):
                shared.merge(one, other)
                members[other] |= members.pop(one)
                rivals[other] |= rivals.pop(one)
    return shared
