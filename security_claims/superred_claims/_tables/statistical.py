"""The tables of SPSS, Stata and SAS, whose columns may hold codes with a label for each."""

import io
import re
from collections.abc import Mapping

import pandas as pd
from attrs import frozen

from superred.files import check_size
from superred_claims._tables.workbooks import CELL_BYTES

ValueLabels = Mapping[object, str]


@frozen
class Format:
    """A format's `name`, how its files `start`, and the `reader` in pyreadstat."""

    name: str
    start: bytes
    reader: str

    def read(self, data: bytes) -> tuple[pd.DataFrame, Mapping[str, ValueLabels]]:
        """The codes, with a blank for each that the file declares as missing, and the value labels by column."""
        import pyreadstat

        reader = getattr(pyreadstat, self.reader)
        _, about = reader(io.BytesIO(data), metadataonly=True)
        check_size((about.number_rows or 0) * about.number_columns * CELL_BYTES)
        frame, about = reader(io.BytesIO(data))
        for name, kind in about.readstat_variable_types.items():
            if kind == "float":  # Stata's default, in which 1.2 would come out as 1.2000000477
                frame[name] = frame[name].to_numpy("float32").astype(str).astype(float)
        return frame, about.variable_value_labels


_FORMATS = (
    Format("an SPSS file", rb"\$FL[23]", "read_sav"),
    Format("an SPSS portable file", rb".{40}ASCII SPSS PORT FILE", "read_por"),
    Format("a Stata file", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta"),
    Format("a SAS file", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    Format("a SAS transport file", rb"HEADER RECORD\*{7}LIB", "read_xport"),
)


def format_of(data: bytes) -> Format | None:
    return next((each for each in _FORMATS if re.match(each.start, data, re.DOTALL)), None)
