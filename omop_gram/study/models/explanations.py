"""What moves each person's risk, and what each code borrows from its ancestors."""

import numpy as np
import pandas as pd
from scipy import sparse

from omop_gram.gram.scoring import batches, code_effects, representations
from omop_gram.gram.sequences import Sequences
from omop_gram.ragged import Ragged, blocks, offsets_of, ranges
from omop_gram.study.data.histories import CONTEXT
from omop_gram.study.data.records import split_nodes
from omop_gram.study.models.risk_model import STRETCH, RiskModel

TOP_CODES, TOP_VISITS = 5, 3


def effects(model: RiskModel, sequences: Sequences, ancestors: Ragged) -> pd.DataFrame:
    """For each `history`, `visit` and `code` in it, what it adds to the log odds against having no codes at all."""
    visits = ranges(sequences.starts, sequences.lengths)
    entries = sequences.visits.take(visits)
    history = np.repeat(np.arange(len(sequences)), sequences.lengths)[entries.owners]
    effect = np.zeros(len(history))
    first_visit = offsets_of(sequences.lengths)[:-1] - sequences.starts  # from a visit's number to its place here

    read = model.reader.scaled(sequences).latest(model.settings.max_visits)
    for batch in batches(read, ancestors, model.networks[0].device):
        places = first_visit[batch.rows[batch.history]] + batch.visits
        effect[ranges(entries.offsets[places], batch.entries.lengths)] = code_effects(model.networks, batch)
    effect *= model.blend[0, 0]
    if len(model.linear):
        for rows in blocks(sequences.lengths, 20_000):
            part = slice(*np.searchsorted(history, [rows[0], rows[-1] + 1]))
            if part.start < part.stop:
                effect[part] += model.blend[0, 1] * _shares(
                    model, ancestors, history[part] - rows[0], entries.values[part]
                )
    return pd.DataFrame({"history": history, "visit": visits[entries.owners], "code": entries.values, "effect": effect})


def _shares(model: RiskModel, ancestors: Ragged, history: np.ndarray, code: np.ndarray) -> np.ndarray:
    """The linear path counts a node once, so the diagnoses of a history that have it share its weight equally."""
    nodes = ancestors.take(code)
    owners = nodes.owners
    counts = sparse.csr_array((np.ones(len(owners)), (history[owners], nodes.values)))
    return np.bincount(owners, model.linear[nodes.values] / counts[history[owners], nodes.values])


def age_effects(model: RiskModel, sequences: Sequences) -> np.ndarray:
    """What each history's age adds to the log odds against the mean age in training. Every path is linear in it."""
    if not model.settings.context:
        return np.zeros(len(sequences))
    scaled, blend = model.reader.scaled_context(sequences), model.blend[0]
    weights = blend[0] * np.mean([each.output.weight[0, -len(CONTEXT) :].tolist() for each in model.networks], 0)
    if len(model.linear):
        weights += blend[1] * STRETCH * model.linear[-1 - len(CONTEXT) : -1]
    age, squared = CONTEXT.index("age"), CONTEXT.index("age squared")
    _, _, mean, spread = model.reader.context_scale
    at_mean_age = (mean[age] ** 2 - mean[squared]) / spread[squared]
    direct = blend[2 + age] * (sequences.context[:, age] - mean[age])
    return weights[age] * scaled[:, age] + weights[squared] * (scaled[:, squared] - at_mean_age) + direct


def strongest(found: pd.DataFrame, by: str, count: int) -> pd.DataFrame:
    """Each history's codes or visits with the largest effects either way: `history`, `by`, `effect` and `rank`."""
    places = found.history.to_numpy(), found[by].to_numpy()
    summed = sparse.coo_array((found.effect, places), [each.max(initial=0) + 1 for each in places]).tocsr().tocoo()
    order = np.lexsort((-np.abs(summed.data), summed.row))
    history = summed.row[order]
    rank = np.arange(len(order)) - np.searchsorted(history, history) + 1
    table = pd.DataFrame({"history": history, by: summed.col[order], "effect": summed.data[order], "rank": rank})
    return table[rank <= count]


def attention_tables(model: RiskModel, ancestors: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For the codes with embeddings of their own: each one's representation, and its attention on each ancestor.

    `ancestors`, the rows of `code_ancestor`, give the names.
    """
    vocabulary = model.reader.vocabulary
    nodes, people = np.array(vocabulary.nodes, object), np.array(vocabulary.n_people)
    lists = Ragged.of([its for code, its in vocabulary.codes.items() if nodes[its[0]] == code] or [[0]])
    own = lists.values[lists.offsets[:-1]]
    vectors, attention = representations(model.networks, lists)
    embedding = split_nodes(nodes[own]).assign(n_people=people[own], embedding=list(vectors.astype(float)))
    below_root = ancestors[ancestors.kind != "root"].assign(is_chapter=lambda rows: rows.kind == "ccs_chapter")
    by_breadth = below_root.sort_values(["is_chapter", "distance"], kind="stable")
    chapters = by_breadth.groupby(["vocabulary_id", "code"]).ancestor_name.last().rename("chapter")
    pairs = split_nodes(nodes[own[lists.owners]]).assign(ancestor=nodes[lists.values], n_people=people[lists.values])
    pairs = pairs.assign(position=ranges(np.zeros_like(own), lists.lengths), attention=attention.astype(float))
    names = ancestors.drop_duplicates("ancestor").set_index("ancestor").ancestor_name
    pairs["ancestor_name"] = pairs.ancestor.map(names).fillna(pairs.ancestor)
    return embedding.join(chapters, on=["vocabulary_id", "code"])[own > 0], pairs[own[lists.owners] > 0]
