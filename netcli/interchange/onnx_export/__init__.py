"""A graph as a listing of ONNX operators, to be written as ONNX or run by NumPy alone."""

from netcli.interchange.onnx_export.dynamic_batch import with_free_batch
from netcli.interchange.onnx_export.graph import Listing, listing_of

__all__ = ["Listing", "listing_of", "with_free_batch"]
