import pytest

from tidegraph.pipelines.ids import StoredIds


@pytest.mark.parametrize(
    ("stored", "given", "expected"),
    [
        (["7", "8"], ["007", "7.0", "-7.0", "7.5"], ["007", "7", "-7", "7.5"]),
        (["17", "17000"], ["17,000", "17.000", "17.850", "17 850,00"], ["17000", "17", "17850", "17850"]),
        (["1", "2", "POST"], ["1.0", " POST"], ["1", "POST"]),
        (["1", "beta"], ["1.0", " 1"], ["1.0", "1"]),
        (["1", "2", "3", "1.0"], ["1.0", " 1.0", "2.0"], ["1.0", "1.0", "2.0"]),
        (["1500", "2", "1.500"], [" 1.500"], ["1.500"]),
        (["a", " a", "e\u0301", "é"], [" a", "a ", "e\u0301"], [" a", "a", "e\u0301"]),
        ([], ["1.0"], ["1.0"]),
    ],
)
def test_the_exact_id_wins_and_number_formats_count_only_among_numbers(stored, given, expected):
    assert StoredIds(set(stored)).match(given) == expected
