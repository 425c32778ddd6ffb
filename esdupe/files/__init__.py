"""Reading of input files and writing of export files."""

from esdupe.files.format_detection import FORMATS
from esdupe.files.input_paths import exclude_from_directories
from esdupe.files.reader import ReadOptions, get_total_bytes, read

__all__ = ["FORMATS", "ReadOptions", "exclude_from_directories", "get_total_bytes", "read"]
