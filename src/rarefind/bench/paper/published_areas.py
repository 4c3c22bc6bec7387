"""The areas in the paper's Tables 2, 4 and 5: mean and standard deviation over 50 runs."""

_TABLES = """
           ecoli  pageblocks glass  covertype shuttle thyroid kdd99  mnist  gait
g-g        59/2.8 56/7.0     64/1.1 41/2.0    38/4.2  50/1.8  42/6.4 51/1.4 40/2.8
s-s        55/2.4 44/6.7     53/4.9 36/4.1    36/9.2  56/7.4  32/10  48/1.8 40/5.7
s-gsmix    60/2.1 58/3.1     56/6.0 39/3.1    39/1.3  55/2.8  31/11  50/1.9 35/4.9
s-gsonline 60/2.2 54/7.0     58/6.4 40/2.1    41/2.2  50/8.6  41/7.0 51/2.2 47/3.7
s-gsadapt  60/2.3 58/4.1     57/6.6 43/3.2    41/1.9  55/5.7  49/7.6 54/2.0 46/4.5
adaptive   61/1.8 59/4.6     65/3.6 46/2.6    42/1.9  59/4.3  59/5.5 57/1.1 57/2.2
s-gsseq25  60/2.2 58/3.0     55/5.8 39/1.5    39/1.0  57/2.1  29/11  52/1.8 39/3.5
s-gsseq50  60/3.1 59/4.5     55/5.5 40/2.2    40/1.1  54/1.5  27/13  52/1.7 38/1.3
s-gsseq100 59/4.1 56/3.8     55/5.0 40/2.5    39/1.1  49/1.6  32/12  53/1.3 31/0.9
s-gsseq150 56/5.1 54/3.9     55/5.0 41/2.5    38/1.1  47/1.5  34/8.2 48/1.5 28/0.8
nndm-told  55/3.5 47/3.5     63/4.2 39/2.3    44/2.0  59/2.3  32/5.8 47/3.1 60/2.5
radar      57/2.2 44/4.7     63/4.2 36/2.3    45/2.5  47/8.2  17/8.2 43/3.2 51/3.0
"""
_DATASETS, *_ROWS = (line.split() for line in _TABLES.strip().splitlines())

PUBLISHED_AREAS: dict[tuple[str, str], tuple[float, ...]] = {
    (method, name): tuple(map(float, cell.split("/")))
    for method, *cells in _ROWS
    for name, cell in zip(_DATASETS, cells, strict=True)
}
"""Maps (method, data set) to (mean, standard deviation)."""
