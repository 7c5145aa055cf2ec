"""A spec and its data's shapes to programs: one that trains, and one that scores."""

from netcli.model.network import Layer
from netcli.model.objective import output_warnings
from netcli.model.programs import Model, Scoring, Training

__all__ = ["Layer", "Model", "Scoring", "Training", "output_warnings"]
