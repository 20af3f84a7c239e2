"""Concept sets: the packaged defaults, a site's changes, and their descendants."""

import csv
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files

from sqlalchemy import Connection, select

from monitor.config.omop import ConceptChanges
from monitor.sources.engines.functions import among
from monitor.sources.omop.cdm import Cdm

Ids = frozenset[int]


@dataclass(frozen=True)
class ConceptSet:
    members: Ids
    removed: Ids
    names: tuple[str, ...]  # of the packaged concepts that are still in the set, in lower case


def resolve(connection: Connection, cdm: Cdm, changes: ConceptChanges) -> dict[str, ConceptSet]:
    """Each set's concepts and their descendants, less those removed and theirs."""
    packaged = _packaged()
    roots = {concept for concepts in packaged.values() for concept in concepts}
    for _, change in changes:
        roots.update(change.replace, change.add, change.remove)
    links = cdm["concept_ancestor"].c
    query = select(links.ancestor_concept_id, links.descendant_concept_id)
    below = {root: {root} for root in roots}
    for root, descendant in connection.execute(
        query.where(among(links.ancestor_concept_id, roots))
    ):
        below[root].add(descendant)

    def family(concepts: Mapping[int, str] | tuple[int, ...]) -> Ids:
        return frozenset().union(*(below[concept] for concept in concepts))

    sets = {}
    for name, change in changes:
        default = packaged[name, "add"]
        if change.replace:
            kept, removed = family(change.replace), frozenset[int]()
        else:
            # A broad concept stands alone: below it may lie lipid ratios, or passive smoking.
            kept = family(default) | frozenset(packaged[name, "alone"])
            removed = family(packaged[name, "remove"]).difference(default)
        # The site has the last word: it may add what the defaults remove.
        members = ((kept - removed) | family(change.add)) - family(change.remove)
        names = tuple(words.lower() for concept, words in default.items() if concept in members)
        sets[name] = ConceptSet(members, removed | family(change.remove), names)
    return sets


def _packaged() -> dict[tuple[str, str], dict[int, str]]:
    concepts: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    text = files(__package__).joinpath("concepts.csv").read_text(encoding="utf-8")
    for row in csv.DictReader(text.splitlines()):
        concepts[row["set"], row["action"]][int(row["concept_id"])] = row["name"]
    return concepts
