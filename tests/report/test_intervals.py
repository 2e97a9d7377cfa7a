import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jgraphatk.report.intervals import paired

rates = st.integers(0, 1000).map(lambda count: count / 1000)


@given(
    st.lists(
        st.tuples(rates, rates), min_size=2, max_size=12, unique_by=lambda pair: round(pair[0] - pair[1], 6)
    )
)
def test_the_interval_is_scipys_paired_one(pairs):
    first, second = map(pd.Series, zip(*pairs, strict=True))
    test, ours = stats.ttest_rel(first, second), paired(first, second)
    assert (ours.low, ours.high) == pytest.approx(np.clip(test.confidence_interval(), -1, 1))
    assert bool(ours.sign) == (test.pvalue < 0.05)


def test_seeds_are_matched_by_number_and_not_by_position():
    difference = paired(pd.Series({0: 0.9, 1: 0.5, 2: 0.7}), pd.Series({2: 0.5, 1: 0.4, 5: 0.0}))
    assert difference.seeds == 2
    # 0.15 ± 12.706 × 0.05
    assert difference.as_cell() == "+15.0 [−48.5, +78.5]"
    assert difference.in_words() == "+15.0 points (95% interval −48.5 to +78.5, which includes zero)"


def test_one_seed_gives_no_interval_and_none_no_figure():
    one = paired(pd.Series([0.9]), pd.Series([0.1]))
    assert (one.sign, one.as_cell()) == (0, "+80.0")
    assert paired(pd.Series({0: 0.9}), pd.Series({1: 0.1})).as_cell() == "–"


def test_rounding_error_is_no_effect():
    assert paired(pd.Series([0.1 + 0.2] * 3), pd.Series([0.3] * 3)).sign == 0
