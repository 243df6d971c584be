import pytest

import posegen

torch = pytest.importorskip("torch")
from posegen.torch import FrameDataset, collate  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def keys(loader):
    return [key for batch in loader for key in batch["key"]]


@pytest.mark.parametrize(("ranks", "workers"), [(1, 0), (1, 3), (3, 2)])
def test_each_frame_once_an_epoch(dataset, ranks, workers):
    parts = [FrameDataset(dataset, rank=rank, world_size=ranks) for rank in range(ranks)]
    loaders = [
        torch.utils.data.DataLoader(p, 4, num_workers=workers, collate_fn=collate, persistent_workers=workers > 0)
        for p in parts
    ]
    orders = []
    for epoch in range(2):
        for part in parts:
            part.set_epoch(epoch)
        orders.append([key for loader in loaders for key in keys(loader)])
        assert sorted(orders[-1]) == [frame.key for frame in posegen.load(dataset)]
    assert orders[0] != orders[1] and sum(map(len, parts)) == 20


def test_without_shuffling_the_ranks_follow_one_another(dataset):
    ranks = [FrameDataset(dataset, lambda frame: frame.key, shuffle=False, rank=n, world_size=3) for n in range(3)]
    assert [key for rank in ranks for key in rank] == [frame.key for frame in posegen.load(dataset)]


def test_even_ranks_and_spawned_workers(dataset):
    parts = [FrameDataset(dataset, rank=rank, world_size=3, even=True) for rank in range(3)]
    assert [len(list(part)) for part in parts] == [6, 6, 6]
    batch = next(
        iter(
            torch.utils.data.DataLoader(parts[0], 2, num_workers=1, collate_fn=collate, multiprocessing_context="spawn")
        )
    )
    assert batch["rgb"].shape == (2, 3, 240, 320) and batch["T_cam_obj"][0].shape[1:] == (4, 4)
