import re
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from rarefind.sources.text import records


@given(st.text('{["a: \n'), st.integers(1, 5))
def test_count_delimiters_is_independent_of_block_size(text, block_size):
    expected = [len(re.findall(pattern, text)) for pattern in ("\n", r"[{\[]", '[" \n]:')]
    with patch.object(records, "_BLOCK_SIZE", block_size):
        assert records._count_delimiters(text.encode()) == expected
