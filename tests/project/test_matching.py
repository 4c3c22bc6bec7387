import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rarefind.project.local.matching import UNMATCHED, match_rows

# Like real 64-bit hashes, different pairs have different sums.
fingerprint_lists = st.lists(
    st.tuples(st.sampled_from(range(0, 70, 10)), st.integers(0, 2)), min_size=1, max_size=12
)


def match_naively(known, current):
    unmatched, indices = dict(enumerate(known)), []
    for row in current:
        index = next((index for index, old in unmatched.items() if old == row), UNMATCHED)
        unmatched.pop(index, None)
        same_content = [index for index, old in enumerate(known) if old[0] == row[0]]
        is_unique = len(same_content) == 1 and sum(other[0] == row[0] for other in current) == 1
        indices.append(same_content[0] if is_unique else index)
    return indices


@given(fingerprint_lists, fingerprint_lists)
def test_match_rows_agrees_with_naive_search(known, current):
    indices = match_rows(np.array(known, np.uint64), np.array(current, np.uint64)).tolist()
    assert indices == match_naively(known, current)
    old = [index for index in indices if index != UNMATCHED]
    assert len(set(old)) == len(old)
