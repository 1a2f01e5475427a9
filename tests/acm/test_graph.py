import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from depthscene.methods.acm.graph import (
    GraphConvolution,
    in_raster_order,
    partitioned_adjacency,
    strongest_cells,
)

# Figure 3 of the paper, counted from 1.
CENTRE = 10
LEAVES = {3: (1, 2, 4, 5), 6: (7, 8, 9, 11), 13: (12, 14, 15, 16)}


def algorithm_1(feature_map, nodes):
    _, height, width = feature_map.shape
    cells = [feature_map[:, y, x] for y in range(height) for x in range(width)]
    strongest = sorted(range(len(cells)), key=lambda cell: -sum(cells[cell]))[:nodes]
    return np.array([cells[cell] for cell in sorted(strongest)])


def equation_8(nodes, thetas):
    """Message by message, over the 16-node graph of each modality."""
    edges = []
    for own, other in ((0, 16), (16, 0)):
        edges += [(own + CENTRE, own + CENTRE, 0), (own + CENTRE, other + CENTRE, 0)]
        for sub, leaves in LEAVES.items():
            edges += [(own + sub, own + sub, 1), (own + sub, other + sub, 1)]
            edges += [(own + sub, own + CENTRE, 1), (own + CENTRE, own + sub, 1)]
            for leaf in leaves:
                edges += [(own + leaf, own + leaf, 2)]
                edges += [(own + leaf, own + sub, 2), (own + sub, own + leaf, 2)]
    degree = {node: sum(target == node for target, _, _ in edges) for node in range(1, 33)}
    output = np.zeros((32, thetas.shape[2]))
    for target, source, group in edges:
        weight = (degree[target] * degree[source]) ** -0.5
        output[target - 1] += weight * nodes[source - 1] @ thetas[group]
    return output


def test_selection_and_convolution_follow_the_paper():
    maps = np.random.default_rng(0).normal(size=(2, 3, 20, 6, 6))  # modality, frame, C, H, W
    layer = GraphConvolution(nodes=16, modalities=2, channels=20, width=7)
    cells = torch.tensor(maps, dtype=torch.float32).flatten(3).transpose(2, 3)
    nodes = torch.cat([in_raster_order(*strongest_cells(each, 16, "sum")) for each in cells], 1)

    thetas = layer.thetas.weight.detach().double().numpy().reshape(3, 7, 20).transpose(0, 2, 1)
    for frame, output in enumerate(layer.propagate(nodes).detach()):
        expected_nodes = np.concatenate([algorithm_1(maps[m, frame], 16) for m in range(2)])
        np.testing.assert_allclose(nodes[frame], expected_nodes, atol=1e-6)
        np.testing.assert_allclose(output, equation_8(expected_nodes, thetas), atol=1e-5)


@given(st.integers(4, 200), st.sampled_from([1, 2]))
def test_any_node_count_gives_a_connected_graph_in_three_disjoint_parts(nodes, modalities):
    parts = partitioned_adjacency(nodes, modalities).double().numpy()
    whole = parts.sum(0)
    assert (parts > 0).sum(0).max() == 1
    np.testing.assert_allclose(whole, whole.T)
    # A tree in each modality, self-loops, and four edges across.
    assert (whole > 0).sum() == modalities * (3 * nodes - 2) + 8 * (modalities - 1)
    *_, second, first = np.linalg.eigvalsh(whole)
    assert first == pytest.approx(1, abs=1e-5)
    assert second < 1 - 1e-4
