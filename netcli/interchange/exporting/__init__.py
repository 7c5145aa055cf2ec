"""A graph as a listing of ONNX operators, to be written as ONNX or run by NumPy alone."""

from netcli.interchange.exporting.free_batch import with_free_batch
from netcli.interchange.exporting.listing import Listing, listing_of

__all__ = ["Listing", "listing_of", "with_free_batch"]
