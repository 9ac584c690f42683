import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tidegraph.pipelines.training.workers import Workers


@given(st.integers(1, 16), st.integers(1, 200))
def test_the_workers_share_every_row_and_the_whole_batch(size, count):
    workers, rows = [Workers(rank, size) for rank in range(size)], range(count)
    shares = [rows[worker.share(count)] for worker in workers]
    assert all(shares) and set().union(*shares) == set(rows)
    assert sum(map(len, shares)) == max(count, size)
    assert sum(worker.part(count) for worker in workers) == count


def test_a_broadcast_carries_no_tensor_that_needs_a_gpu(monkeypatch):
    """Without a GPU, a tensor's storage is labelled as on one, which is all that unpickling goes by."""
    weights, sent = torch.arange(3.0), []
    monkeypatch.setattr(
        torch.serialization,
        "location_tag",
        lambda storage: "cuda:99" if storage.data_ptr() == weights.data_ptr() else "cpu",
    )
    monkeypatch.setattr(
        torch.distributed, "broadcast_object_list", lambda box, _: sent.append(pickle.dumps(box))
    )
    value = ({"state": {0: {"mean": weights}}}, [{"epoch": 1}])
    with pytest.raises(RuntimeError, match="CUDA"):
        pickle.loads(pickle.dumps(value))
    Workers(0, 2).broadcast(value)
    torch.testing.assert_close(pickle.loads(sent[0]), [value])
