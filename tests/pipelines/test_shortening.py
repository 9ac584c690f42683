from hypothesis import given
from hypothesis import strategies as st

from tidegraph.pipelines.shortening import LONGEST, shortened


@given(st.text(), st.text(), st.integers(0, 80))
def test_texts_that_differ_only_in_the_middle_stay_apart(one, other, padding):
    texts = {f"{'x' * padding}{middle}{'y' * padding}" for middle in (one, other)}
    assert len(set(map(shortened, texts))) == len(texts)
    for text in texts:
        assert shortened(text) == text if len(text) <= LONGEST else "…" in shortened(text)
        assert len(shortened(text)) <= LONGEST
