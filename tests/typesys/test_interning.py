"""Interning keeps no type alive, or a process would grow with each file that it checks."""

import gc
import weakref

from ndscript.typesys.types import ClassType, ListType


def test_a_class_that_mentions_itself_is_freed():
    node = ClassType("Node")
    node.attributes["children"] = ListType(node)
    assert ListType(node) is node.attributes["children"]
    reference = weakref.ref(node)
    del node
    gc.collect()
    assert reference() is None
