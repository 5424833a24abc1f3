"""Tests of pontis.torch's tables. test_embedding.py runs them in the Python that has PyTorch.

With RANK set, each of two processes runs the same tests in the same order.
"""

import copy
import io
import json
import math
import os
import pickle

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

import pontis
from pontis.torch import Embedding, EmbeddingOptimizer, History

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
ROWS, WIDTH = 50, 6
THEIRS = {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad, "adam": torch.optim.SparseAdam}
alone = pytest.mark.skipif(RANKS > 1, reason="needs no ranks")
together = pytest.mark.skipif(RANKS == 1, reason="needs ranks")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="session", autouse=True)
def _job():
    if RANKS > 1:
        dist.init_process_group("gloo", os.environ["RENDEZVOUS"], rank=RANK, world_size=RANKS)
    yield
    if RANKS > 1:
        dist.destroy_process_group()


@pytest.fixture(scope="session")
def servers():
    with pontis.TableStore(**json.loads(os.environ["TABLE_SERVERS"])) as store:
        yield store


@pytest.fixture(params=["in_process", "on_servers"])
def place(request, servers):
    """place(name) gives the options for a table that is this test's alone."""
    store = servers if request.param == "on_servers" else None
    return lambda name="": {"store": store, "name": request.node.name[-100:] + name}


def plain(**options):
    embedding = Embedding(ROWS, WIDTH, optimizer="sgd", init="zero", **options)
    return embedding, EmbeddingOptimizer(embedding, lr=1)


def column(embedding, *keys):
    return embedding.table.pull(keys)[:, 0].tolist()


class Net(nn.Module):
    """Looks up twice, with indexes of different shapes."""

    def __init__(self, embedding):
        super().__init__()
        self.embedding, self.head = embedding, nn.Linear(WIDTH, 1)

    def forward(self, bags, single, targets):
        hidden = self.embedding(bags).mean(1) * self.embedding(single).tanh_()
        return (self.head(hidden).squeeze(1) - targets).square().mean()


@pytest.mark.parametrize("keys", ["integers", "ids"])
@pytest.mark.parametrize("rule", THEIRS)
def test_100_steps_are_those_of_torch_in_one_process(place, rule, keys):
    """With two passes a step, a schedule and padding. The reference learns from the batches of all ranks."""
    torch.manual_seed(0)
    first, everything = torch.randn(ROWS, WIDTH), torch.arange(ROWS)
    theirs = Net(nn.Embedding.from_pretrained(first.clone(), False, 3, sparse=True))
    ids = everything if keys == "ids" else None
    ours = Net(Embedding.from_pretrained(first, False, 3, ids=ids, optimizer=rule, **place()))
    ours.head.load_state_dict(theirs.head.state_dict())
    shared = nn.parallel.DistributedDataParallel(ours) if RANKS > 1 else ours
    lr = 2 if rule == "sgd" else 0.05
    optimizers = [THEIRS[rule](theirs.embedding.parameters(), lr=lr), EmbeddingOptimizer(ours, lr=lr)]
    schedules = [torch.optim.lr_scheduler.StepLR(optimizer, 30, 0.5) for optimizer in optimizers]
    optimizers[:0] = [torch.optim.SGD(p, lr=0.05) for p in (theirs.head.parameters(), ours.parameters())]
    for _ in range(100):
        for _ in range(2):
            batch = torch.randint(ROWS, (8, 3)), torch.randint(ROWS, (8,), dtype=torch.int32), torch.randn(8)
            theirs(*batch).backward()
            shared(*(part.chunk(RANKS)[RANK] for part in batch)).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        for schedule in schedules:
            schedule.step()
    assert (theirs.embedding.weight - first).abs().max() > 0.1 and ours.embedding.table.steps == 100
    torch.testing.assert_close(ours.embedding(everything), theirs.embedding.weight, atol=1e-5, rtol=0)
    torch.testing.assert_close(ours.head.weight, theirs.head.weight, atol=1e-5, rtol=0)


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e30])
def test_a_bad_gradient_on_one_rank_fails_the_step_on_all_and_changes_no_row(place, bad):
    tables = [Embedding(ROWS, WIDTH, optimizer="adagrad", init="zero", **place(name)) for name in "ab"]
    optimizer, keys = EmbeddingOptimizer(tables, lr=1), torch.arange(4)
    (tables[0](keys).sum() + tables[1](keys).sum() * (bad if RANK == RANKS - 1 else 1)).backward()
    with pytest.raises(pontis.InvalidError, match=r'b" is not finite'):
        optimizer.step()
    assert [(table.table.rows, table.table.steps) for table in tables] == [(0, 0)] * 2
    tables[1](keys).sum().backward()
    optimizer.step()
    assert [(column(table, 1), table.table.steps) for table in tables] == [([0], 0), ([-1], 1)]


def test_the_state_has_the_rows_and_their_optimizer(place):
    def learn(model, optimizer):
        model(torch.tensor([1, 2 + RANK])).square().sum().backward()
        optimizer.step()
        return model(torch.arange(ROWS))

    model = nn.Sequential(Embedding(ROWS, WIDTH, **place()))
    optimizer, file = EmbeddingOptimizer(model, lr=0.1), io.BytesIO()
    learn(model, optimizer)
    torch.save(model.state_dict(), file)
    second = learn(model, optimizer)
    model(torch.tensor(40)).sum().backward()
    optimizer.step()
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    fresh = nn.Sequential(Embedding(ROWS, WIDTH))
    for resumed in (model, fresh):
        resumed.load_state_dict(state)
        assert torch.equal(learn(resumed, EmbeddingOptimizer(resumed, lr=0.1)), second)


def test_a_failed_load_fails_on_every_rank(place, tmp_path):
    embedding, _ = plain(**place())
    with pytest.raises(pontis.NotFoundError):
        embedding.load(tmp_path / "none")
    with pytest.raises(pontis.MismatchError):
        embedding.load_state_dict(Embedding(ROWS, WIDTH + 1).state_dict())


def test_grad_scaler_unscales_and_skips(place):
    (embedding, optimizer), scaler = plain(**place()), torch.amp.GradScaler("cpu", init_scale=8)
    for factor in (1, math.inf if RANK == 0 else 1, 2):
        optimizer.zero_grad()
        with torch.autocast("cpu"):
            loss = (embedding(torch.tensor([1])) @ torch.ones(WIDTH, 1)).float().sum() * factor
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert column(embedding, 1) == [-3] and scaler.get_scale() == (8 if RANK else 4)
    scaler.scale(embedding(torch.tensor([1])).sum()).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(pontis.InvalidError, match="unscale_"):
        scaler.step(optimizer)


@together
def test_a_rank_without_a_gradient_counts_in_the_mean(place):
    embedding, optimizer = plain(**place())
    if RANK:
        embedding(torch.tensor([1, 2, 2])).sum().backward()
    optimizer.step()
    assert column(embedding, 1, 2) == [-0.5, -1]


@together
def test_ranks_start_alike_or_are_refused(place):
    torch.manual_seed(RANK)
    embedding = Embedding(ROWS, WIDTH)
    EmbeddingOptimizer(embedding)
    rows = [None, None]
    dist.all_gather_object(rows, column(embedding, 1, 2))
    assert rows[0] == rows[1]
    with pytest.raises(pontis.MismatchError, match="different tables"):
        plain(**place(str(RANK)))
    embedding, optimizer = plain(**place())
    optimizer.param_groups[0]["lr"] += RANK
    embedding(torch.tensor([1, 2])).sum().backward()
    with pytest.raises(pontis.MismatchError, match="learning rates"):
        optimizer.step()
    assert not embedding.table.rows


@alone
def test_lookups_are_as_those_of_torch():
    torch.manual_seed(0)
    embedding = Embedding(ROWS, WIDTH, padding_idx=-1)
    rows = embedding(torch.arange(ROWS))
    assert not rows[-1].any() and 0.8 < rows.std() < 1.2 and rows.requires_grad
    assert not torch.equal(Embedding(ROWS, WIDTH)(torch.tensor(0)), rows[0])
    for index in (torch.tensor(3), torch.empty(0, 2, dtype=torch.int64), torch.arange(24).view(2, 3, 4).mT):
        assert torch.equal(embedding(index), rows[index])
    for index in (ROWS, -1):
        with pytest.raises(IndexError):
            embedding(torch.tensor([0, index]))
    for dtype in (torch.float32, torch.bfloat16, torch.bool):
        with pytest.raises(pontis.InvalidError):
            embedding(torch.ones(2, dtype=dtype))
    with pytest.raises(pontis.InvalidError, match="max_norm"):
        Embedding(ROWS, WIDTH, max_norm=1)
    index = torch.tensor([1])
    with torch.no_grad():
        assert not embedding(index).requires_grad
    assert embedding.eval()(index).requires_grad and not Embedding.from_pretrained(rows)(index).requires_grad
    assert embedding.double()(index).dtype == torch.float64 and embedding.to("meta")(index).is_meta


@alone
def test_only_what_backward_accumulates_is_learned():
    embedding, optimizer = plain()
    index, gradient = torch.tensor([1]), torch.ones(1, WIDTH)
    embedding(index).sum().backward()
    optimizer.zero_grad()
    torch.autograd.grad(embedding(index).sum(), list(embedding.parameters()))
    embedding(index)
    for _ in range(40):
        rows = embedding(index.fill_(2))
        index.fill_(1)
        rows.backward(gradient.fill_(1))
        gradient.fill_(5)
    assert sum(len(keys) for keys, _ in embedding._gradients.parts) < 20
    assert optimizer.step(lambda: 7) == 7
    optimizer.step()
    assert column(embedding, 1, 2) == [0, -40] and embedding.table.steps == 1


@alone
@pytest.mark.filterwarnings("ignore")  # PyTorch's own
def test_a_compiled_model_and_a_checkpointed_one_learn():
    (embedding, optimizer), index = plain(), torch.tensor([1])
    torch.compile(nn.Sequential(embedding, nn.Tanh()), backend="eager")(index).sum().backward()
    checkpoint(lambda: embedding(index).tanh(), use_reentrant=False).sum().backward()
    optimizer.step()
    assert column(embedding, 1) == [-2]


@alone
def test_forgetting_to_step_is_not_silent():
    index = torch.tensor([1])
    with pytest.raises(pontis.InvalidError, match="EmbeddingOptimizer"):
        Embedding(ROWS, WIDTH)(index).sum().backward()
    for passes, clear in [
        (1000, lambda *_: None),
        (3, lambda _, own: own.zero_grad()),
        (2, lambda model, _: model.zero_grad()),
    ]:
        embedding, optimizer = plain()
        with pytest.warns(UserWarning, match=r"step\(\)"):
            for _ in range(passes):
                embedding(index).sum().backward()
                clear(embedding, optimizer)
    with pytest.raises(pontis.InvalidError, match="cleared just before their step"):
        optimizer.step()
    assert column(embedding, 1) == [0]


@alone
def test_a_copy_has_its_own_rows_or_is_refused(servers):
    embedding, optimizer = plain()
    embedding(torch.tensor(1)).sum().backward()
    optimizer.step()
    for other in (copy.deepcopy(embedding), pickle.loads(pickle.dumps(embedding))):
        own = EmbeddingOptimizer(other, lr=1)
        other(torch.tensor(1)).sum().backward()
        own.step()
        assert column(other, 1) + column(embedding, 1) == [-2, -1]
    remote, _ = plain(store=servers, name="copied", persistent=False)
    with pytest.raises(pontis.InvalidError, match="state_dict"):
        copy.deepcopy(remote)
    remote.load_state_dict(remote.state_dict())
    with pytest.raises(pontis.InvalidError, match="persistent=False"):
        embedding.load_state_dict(remote.state_dict())
    with pytest.raises(pontis.InvalidError, match="one table"):
        EmbeddingOptimizer([remote, plain(store=servers, name="copied")[0]])


@alone
def test_a_history_stores_the_seeds_and_gives_the_others(place):
    history, rows = History(1, keys="ids", **place()), torch.tensor([[1.0], [2], [3]], requires_grad=True)
    assert history(rows, ["a", 7, "c"], 2).tolist() == [[1], [2], [0]]
    mixed = history(rows * 10, torch.tensor([5, 7, 6]), 1)
    assert mixed.tolist() == [[10], [2], [0]] and history.pull(["5", "a"]).tolist() == [[10], [1]]
    mixed.sum().backward()
    assert rows.grad.tolist() == [[10], [0], [0]]
    with pytest.raises(pontis.InvalidError):
        history(rows, [1, 2], 1)


@together
def test_ranks_share_a_history_only_on_servers(servers):
    history = History(1, store=servers, name="history")
    history.push(torch.tensor([[RANK + 1.0]]), [RANK])
    dist.barrier()
    assert history.pull([0, 1]).tolist() == [[1], [2]]
    with pytest.warns(UserWarning, match="without servers"):
        History(1).push(torch.ones(1, 1), [RANK])
