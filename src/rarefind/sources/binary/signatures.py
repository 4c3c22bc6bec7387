"""Detection of a file's format from its first bytes."""

import re
from pathlib import Path

_SIGNATURES = {
    rb"SQLite format 3\0": "SQLite",
    rb".{8}DUCK": "DuckDB",
    rb"ARROW1|\xff\xff\xff\xff": "Arrow",
    rb"PAR1.*\0": "Parquet",
    rb"FEA1.*\0": "Feather version 1",
    rb"CDF[\x01\x02\x05]": "NetCDF",
    rb"\x89HDF\r\n": "HDF5 or NetCDF",
    rb"RIFF....WAVE": "WAV sound",
    rb"fLaC.*\0": "FLAC sound",
    rb"OggS\0": "Ogg sound",
    rb"ID3[\x02-\x04]": "MP3 sound",
    rb"%PDF-": "PDF",
    rb"ORC.*[\0-\x08]": "ORC",
    rb"Obj\x01": "Avro",
    rb"MATLAB \d": "MATLAB",
    rb"\$FL[23]@": "SPSS",
    rb"<stata_dta>": "Stata",
    rb"\0{12}\xc2\xea\x81\x60": "SAS",
    rb"RD[XA][23]\n": "R data",
    rb"\x80[\x02-\x05].*\0": "Python pickle",
    rb"....Standard (Jet|ACE) DB": "Access",
    rb"ElfFile\0": "Windows event log",
    rb"LPKSHHRH": "systemd journal",
    rb"\xd4\xc3\xb2\xa1|\x0a\x0d\x0d\x0a": "packet capture",
    rb"PK\x03\x04": "zip",
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"7z\xbc\xaf": "7-Zip",
    rb"(\xef\xbb\xbf)?<\?xml ": "XML",
}


def detect_binary_format(file: Path) -> str | None:
    with file.open("rb") as content:
        head = content.read(200)
    return next(
        (name for signature, name in _SIGNATURES.items() if re.match(signature, head, re.S)), None
    )
