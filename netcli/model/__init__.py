"""Builds the training, scoring and prediction programs from a spec and its data's shapes."""

from netcli.model.layer import Layer
from netcli.model.predictions import Prediction
from netcli.model.programs import Model, Predicting, Scoring
from netcli.model.step import Training

__all__ = ["Layer", "Model", "Predicting", "Prediction", "Scoring", "Training"]
