"""Builds the training, scoring and prediction programs from a spec and its data's shapes."""

from netcli.model.layer import Layer
from netcli.model.predictions import Prediction
from netcli.model.programs import Model, PredictionProgram, ScoringProgram
from netcli.model.step import TrainingStep

__all__ = ["Layer", "Model", "Prediction", "PredictionProgram", "ScoringProgram", "TrainingStep"]
