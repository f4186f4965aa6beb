"""A log in Parquet or a DataFrame gives what the same rows give in a CSV file."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from superred_claims import sps
from superred_claims._tables.long import open_table

pytestmark = pytest.mark.offline
OUTCOME = {"risk": "risk", "label": "died", "threshold": 0.3}
LOG = pd.DataFrame({"risk": [0.1, 0.2, 0.4, 0.6] * 20, "died": [0, 0, 1, 1] * 20})


def test_text_that_a_database_padded_is_blank(tmp_path):
    table = pd.DataFrame({"ward": ["icu", "", " " * 12]})
    table.to_parquet(tmp_path / "log.parquet")
    for source in (table, tmp_path / "log.parquet"):
        assert next(open_table(source, label=None).read(["ward"])).isna().tolist() == [False, True, True]


def test_an_index_that_counts_up_is_a_column(tmp_path):
    LOG.set_axis(pd.RangeIndex(100, 180, name="stay")).to_parquet(tmp_path / "log.parquet")
    assert next(open_table(tmp_path / "log.parquet", label=None).read(["stay"])).tolist() == list(range(100, 180))


@pytest.mark.parametrize("kind", [int, Decimal])
def test_long_ids_stay_apart_beside_a_blank(kind, tmp_path):
    ids = [None, None, *(kind(10**18 + row // 2) for row in range(2, 80))]
    pq.write_table(pa.table({**LOG, "patient_id": ids}), tmp_path / "log.parquet")
    assert len(set(sps.prepare_log(tmp_path / "log.parquet", **OUTCOME).cohort.patients)) == 41


def test_a_frame_may_have_arrows_types():
    table = LOG.assign(patient_id=range(80), at=pd.date_range("2024-01-01", periods=80)).convert_dtypes(
        dtype_backend="pyarrow"
    )
    assert sps.prepare_log(table, **OUTCOME).cohort.predicted.sum() == 40
