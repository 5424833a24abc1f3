"""Writes pyg_fixture.json: PyG's outputs and gradients on a small graph, which test_pyg.c compares with ours.

Run it with a Python that has torch and torch_geometric.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
import torch_geometric
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, elu, relu
from torch_geometric.nn import APPNP, GATConv, GCNConv, GINConv, RGCNConv, SAGEConv, SimpleConv

# Source, target and type. Node 2 is isolated, 7 has only in-edges, 0 -> 4 is repeated, and type 2 is unused.
EDGES = [
    *[(0, 1, 0), (0, 4, 1), (0, 4, 3), (0, 5, 1), (1, 0, 0), (1, 7, 3), (3, 0, 1)],
    *[(3, 6, 1), (3, 7, 0), (4, 5, 0), (4, 6, 3), (5, 1, 1), (6, 3, 0), (6, 5, 0)],
]
SELF_LOOP = (6, 6, 0)
NODES, TYPES, HEADS, BASES, OUTPUTS = 8, 4, 2, 2, 3
DIM = 4  # of the inputs too, since SAGEConv's pooling layer keeps its width
CLASSES = [2, 0, 1, 1]  # of the first nodes, which are the seeds


@dataclass
class Layer:
    """A forward function, and its parameters under our names. Those of a Linear are transposed for us."""

    forward: Callable[[Tensor], Tensor]
    linear: dict[str, Tensor]
    plain: dict[str, Tensor] = field(default_factory=dict)


@dataclass
class Graph:
    index: Tensor
    types: Tensor


def sage(graph: Graph, width: int, aggregator: str = "mean", pools: bool = False) -> Layer:
    conv = SAGEConv(DIM, width, aggregator, project=pools)
    layer = Layer(
        lambda h: conv(h, graph.index),
        {"self": conv.lin_r.weight, "neighbors": conv.lin_l.weight},
        {"bias": conv.lin_l.bias},
    )
    if pools:
        layer.linear["dense0"], layer.plain["dense0_bias"] = conv.lin.weight, conv.lin.bias
    return layer


def sage_gcn(graph: Graph, width: int) -> Layer:
    mean, linear = SimpleConv("mean", combine_root="self_loop"), nn.Linear(DIM, width)
    return Layer(lambda h: linear(mean(h, graph.index)), {"weight": linear.weight}, {"bias": linear.bias})


def gcn(graph: Graph, width: int) -> Layer:
    conv = GCNConv(DIM, width)
    return Layer(lambda h: conv(h, graph.index), {"weight": conv.lin.weight}, {"bias": conv.bias})


def gat(graph: Graph, width: int) -> Layer:
    conv = GATConv(DIM, width // HEADS, HEADS) if width == DIM else GATConv(DIM, width, HEADS, concat=False)
    return Layer(
        lambda h: conv(h, graph.index),
        {"weight": conv.lin.weight},
        {"attend_neighbor": conv.att_src, "attend_self": conv.att_dst, "bias": conv.bias},
    )


def gin(graph: Graph, width: int) -> Layer:
    first, last = nn.Linear(DIM, DIM), nn.Linear(DIM, width)
    conv = GINConv(nn.Sequential(first, nn.ReLU(), nn.RMSNorm(DIM, 1e-6, elementwise_affine=False), last))
    return Layer(
        lambda h: conv(h, graph.index),
        {"dense0": first.weight, "weight": last.weight},
        {"dense0_bias": first.bias, "bias": last.bias},
    )


def rgcn(graph: Graph, width: int, bases: int | None = None) -> Layer:
    conv = RGCNConv(DIM, width, TYPES, bases)
    matrices = {"bases": conv.weight, "mix": conv.comp} if bases else {"relations": conv.weight}
    return Layer(
        lambda h: conv(h, graph.index, graph.types), {}, {"self": conv.root, "bias": conv.bias, **matrices}
    )


def appnp(graph: Graph, steps: int) -> Layer:
    first, last, spread = nn.Linear(DIM, DIM), nn.Linear(DIM, OUTPUTS), APPNP(steps, 0.2)
    return Layer(
        lambda h: spread(last(relu(first(h))), graph.index),
        {"dense0": first.weight, "dense1": last.weight},
        {"dense0_bias": first.bias, "dense1_bias": last.bias},
    )


def two(make: Callable[[Graph, int], Layer]) -> Callable[[Graph], list[Layer]]:
    return lambda graph: [make(graph, DIM), make(graph, OUTPUTS)]


CASES: dict[str, Callable[[Graph], list[Layer]]] = {
    "model=graphsage": two(sage),
    "model=graphsage residual=true": two(sage),
    "model=graphsage aggregator=gcn": two(sage_gcn),
    "model=graphsage aggregator=meanpool": two(lambda graph, width: sage(graph, width, "mean", True)),
    "model=graphsage aggregator=maxpool": two(lambda graph, width: sage(graph, width, "max", True)),
    "model=gcn": two(gcn),
    f"model=gat heads={HEADS}": two(gat),
    "model=gin": two(gin),
    "model=rgcn": two(rgcn),
    f"model=rgcn bases={BASES}": two(lambda graph, width: rgcn(graph, width, BASES)),
    "model=appnp teleport=0.2 fanouts=all,all,all": lambda graph: [appnp(graph, 3)],
}


def numbers(tensor: Tensor | None, transposed: bool = False) -> list[float]:
    assert tensor is not None
    return [float(f"{value:.7g}") for value in (tensor.T if transposed else tensor).flatten().tolist()]


def run_case(options: str, make: Callable[[Graph], list[Layer]]) -> dict[str, object]:
    torch.manual_seed(0)
    is_gat = "model=gat" in options
    sources, targets, types = zip(*sorted(EDGES + [SELF_LOOP] * is_gat), strict=True)
    # We aggregate from the targets of a node's out-edges, and PyG from the sources of its in-edges.
    layers = make(Graph(torch.tensor([targets, sources]), torch.tensor(types)))
    parameters = [
        (name, number, parameter, name in layer.linear)
        for number, layer in enumerate(layers)
        for name, parameter in {**layer.linear, **layer.plain}.items()
    ]
    h = x = torch.empty(NODES, DIM, requires_grad=True)
    for tensor in [x, *(parameter for _, _, parameter, _ in parameters)]:
        tensor.data = torch.randint(-99, 100, tensor.shape) / 100
    for layer in layers[:-1]:
        h = (elu if is_gat else relu)(layer.forward(h)) + (h if "residual" in options else 0)
    outputs = layers[-1].forward(h)[: len(CLASSES)]
    cross_entropy(outputs, torch.tensor(CLASSES), reduction="sum").backward()
    return {
        "options": f"dim={DIM} {options}",
        "sources": sources,
        "targets": targets,
        "types": types,
        "classes": CLASSES,
        "x": numbers(x),
        "dx": numbers(x.grad),
        "outputs": numbers(outputs),
        "variables": [
            {"name": name, "layer": number, "values": numbers(p, flip), "gradient": numbers(p.grad, flip)}
            for name, number, p, flip in parameters
        ],
    }


def main() -> None:
    cases = ",\n".join(json.dumps(run_case(options, make)) for options, make in CASES.items())
    maker = f"PyG {torch_geometric.__version__}, PyTorch {torch.__version__}"
    Path(__file__).with_name("pyg_fixture.json").write_text(
        f'{{"made_by": "{maker}", "cases": [\n{cases}\n]}}\n'
    )


if __name__ == "__main__":
    main()
