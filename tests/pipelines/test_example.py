from tidegraph.pipelines.example import example_log


def test_the_example_is_seeded():
    assert example_log(300) == example_log(300) != example_log(300, seed=1)


def test_the_example_has_communities_repeats_a_rhythm_and_newcomers():
    log = example_log().to_pandas()
    user, item = (log[side].str.split("-").str[1].astype(int) % 6 for side in ("user", "item"))
    hours = log.time.dt.hour
    assert (user == item).mean() > 0.8
    assert 0.3 < log.duplicated(["user", "item"]).mean() < 0.9
    assert hours.between(18, 21).sum() > 10 * hours.between(2, 5).sum()
    assert len(set(log.user[6000:]) - set(log.user[:6000])) > 10
