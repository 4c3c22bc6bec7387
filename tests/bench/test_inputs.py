import numpy as np

from rarefind.bench.inputs import load_encoded_task
from rarefind.bench.reading_speed import write_mixed_table
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec


def test_banking77_pool_has_long_tailed_class_sizes(real_data_directory, tmp_path):
    task = load_encoded_task("banking77", "tfidf", 0, real_data_directory, tmp_path)
    sizes = np.bincount(task.pool_labels)
    assert (len(sizes), sizes.max(), sizes.min()) == (77, 187, 5)
    assert (len(task.pool), len(task.test)) == (sizes.sum(), 3_080)


def test_mixed_table_contains_every_column_role(tmp_path):
    write_mixed_table(tmp_path / "mixed.csv", 1_000)
    roles = open_source(SourceSpec(tmp_path / "mixed.csv")).roles
    assert len(roles) == 50
    assert set(roles.values()) == {"identifier", "number", "category", "date", "text"}
