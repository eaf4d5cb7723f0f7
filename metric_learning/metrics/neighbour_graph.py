"""Each vector's nearest others, in time that grows as N log N."""

import numpy as np

from metric_learning.metrics.embeddings import unit_length
from metric_learning.metrics.neighbours import Neighbours, nearest

MOST_SEARCHED_EXACTLY = 20_000
_LINKS = 16  # of each vector in the graph
_BREADTH = 5  # candidates that a search keeps for each neighbour, beyond one vector's links


def nearest_others(vectors: np.ndarray, k: int) -> Neighbours:
    """Exact up to MOST_SEARCHED_EXACTLY vectors, and from a graph of them beyond."""
    if len(vectors) <= MOST_SEARCHED_EXACTLY:
        return nearest(vectors, k=k)
    import faiss  # slow to import

    vectors = unit_length(np.asarray(vectors, np.float32))
    graph = faiss.IndexHNSWFlat(vectors.shape[1], _LINKS, faiss.METRIC_INNER_PRODUCT)
    graph.hnsw.efConstruction = graph.hnsw.efSearch = _LINKS + _BREADTH * k
    graph.add(vectors)
    scores, found = graph.search(vectors, k + 1)
    itself_last = np.argsort(found == np.arange(len(found))[:, None], axis=1, kind="stable")
    return Neighbours(*(np.take_along_axis(x, itself_last[:, :k], 1) for x in (found, scores)))
