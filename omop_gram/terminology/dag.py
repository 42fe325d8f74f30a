"""A graph of broader concepts, and the rows of `code_ancestor` that it gives."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from omop_gram.errors import InputError


class Node(NamedTuple):
    id: str
    name: str
    kind: str


ROOT = Node("ROOT", "All diagnoses", "root")
Ancestors = dict[Node, int]  # Each with its distance.


def node_id(vocabulary: str, code: str) -> str:
    """A code has the same id as a leaf and as another code's ancestor."""
    return f"{vocabulary}:{code}"


class Dag:
    def __init__(self) -> None:
        self._nodes = {ROOT.id: ROOT}
        self._parents: dict[str, set[str]] = defaultdict(set)
        self._above: dict[str, dict[str, int]] = {}

    def __contains__(self, node: str) -> bool:
        return node in self._nodes

    def add_path(self, path: Iterable[Node]) -> None:
        """From just below the root downwards. A node keeps the name that it was first given."""
        parent = ROOT.id
        for node in path:
            self._nodes.setdefault(node.id, node)
            self._parents[node.id].add(parent)
            parent = node.id
        self._above.clear()

    def ancestors(self, parents: Iterable[str]) -> Ancestors:
        """Of a code with these parents. Distances take the longest way, so the root is always the farthest."""
        try:
            return {self._nodes[node]: distance for node, distance in self._distances(parents).items()}
        except RecursionError:
            raise InputError("The hierarchy has a category that is its own ancestor.") from None

    def _distances(self, parents: Iterable[str]) -> dict[str, int]:
        distances: dict[str, int] = {}
        for parent in parents:
            if parent not in self._above:
                self._above[parent] = {parent: 0} | self._distances(self._parents[parent])
            for node, distance in self._above[parent].items():
                distances[node] = max(distances.get(node, 0), distance + 1)
        return distances
