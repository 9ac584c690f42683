from hypothesis import given
from hypothesis import strategies as st

from tidegraph.pipelines.training.workers import Workers


@given(st.integers(1, 16), st.integers(1, 200))
def test_the_members_share_every_row_and_the_whole_batch(size, count):
    members, rows = [Workers(rank, size) for rank in range(size)], range(count)
    shares = [rows[member.share(count)] for member in members]
    assert all(shares) and set().union(*shares) == set(rows)
    assert sum(map(len, shares)) == max(count, size)
    assert sum(member.part(count) for member in members) == count
