"""The tables of SPSS, Stata and SAS, whose columns may hold codes with a label for each."""

import io
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from attrs import frozen

from superred.files import check_size
from superred_claims._tables.workbooks import CELL_BYTES

ValueLabels = Mapping[object, str]

# The display formats of dates, of which pyreadstat knows only the commonest widths.
_SAS_MOMENT = re.compile(r"DATETIME|DATEAMPM|[BE]8601D[TNZ]|NLDATM")
_SAS_DATE = re.compile(r"(DATE|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|MONYY|WEEKDAT[EX]|WORDDAT[EX]|[BE]8601DA)[\d.]*$")
_STATA_DATE = re.compile(r"%-?(?:t([cCdwmqhy])|d)")
_STATA_EPOCH = 1960
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}
_STATA_WEEKS = 52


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
        shown = {name: form or "" for name, form in about.original_variable_types.items()}
        frame, about = reader(
            io.BytesIO(data),
            disable_datetime_conversion=self.reader == "read_dta",
            extra_datetime_formats=list(filter(_SAS_MOMENT.match, shown.values())),
            extra_date_formats=list(filter(_SAS_DATE.match, shown.values())),
        )
        for name, kind in about.readstat_variable_types.items():
            if dated := _STATA_DATE.match(shown[name]):
                frame[name] = _stata_dates(frame[name].astype(float), dated[1] or "d")
            elif kind == "float":  # Stata's default, in which 1.2 would come out as 1.2000000477
                frame[name] = frame[name].to_numpy("float32").astype(str).astype(float)
        return frame, about.variable_value_labels


def _stata_dates(counts: pd.Series, unit: str) -> pd.Series:
    """Stata counts milliseconds, days, weeks, months, quarters or half-years from 1960. A year is itself."""
    whole, epoch = np.floor(counts.fillna(0)).to_numpy(np.int64), np.datetime64(str(_STATA_EPOCH))
    if unit in "cC":
        return pd.Series(epoch + whole.astype("m8[ms]")).where(counts.notna())
    if unit == "d":
        dates = epoch + whole.astype("m8[D]")
    elif unit == "w":
        dates = epoch + (whole // _STATA_WEEKS).astype("m8[Y]") + (whole % _STATA_WEEKS * 7).astype("m8[D]")
    elif unit == "y":
        dates = epoch + (whole - _STATA_EPOCH).astype("m8[Y]")
    else:
        dates = epoch + (whole * _MONTHS_IN[unit]).astype("m8[M]")
    return pd.Series(dates.astype("M8[D]").astype(str)).where(counts.notna())


_FORMATS = (
    Format("an SPSS file", rb"\$FL[23]", "read_sav"),
    Format("an SPSS portable file", rb".{40}ASCII SPSS PORT FILE", "read_por"),
    Format("a Stata file", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta"),
    Format("a SAS file", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    Format("a SAS transport file", rb"HEADER RECORD\*{7}LIB", "read_xport"),
)


def format_of(data: bytes) -> Format | None:
    return next((each for each in _FORMATS if re.match(each.start, data, re.DOTALL)), None)
