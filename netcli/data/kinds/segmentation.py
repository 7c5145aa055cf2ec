"""Images with a mask each, which is read at the size of the model's images."""

from netcli.data.fitting import Fitter
from netcli.data.kinds.independent import IndependentRows
from netcli.data.layout import MAIN_INPUT
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.schema import Schema
from netcli.encoders import ImageInput, MaskTarget
from netcli.spec.data import DataSpec
from netcli.spec.sources import PairSource


class Segmentation(IndependentRows):
    def accepts(self, data: DataSpec) -> bool:
        return isinstance(data.train, PairSource)

    def suits(self, rows: Rows, schema: Schema) -> bool:
        return any(isinstance(target, MaskTarget) for target in schema.targets)

    def was_fitted(self, preprocessor: Preprocessor) -> bool:
        return preprocessor.has_masks

    def fit(self, fitter: Fitter) -> tuple[Preprocessor, list[str]]:
        inputs = fitter.fit_inputs()
        size = inputs[MAIN_INPUT].row_shape[:2]
        targets = [fitter.fit_target(x.replace(shape=size)) for x in fitter.schema.targets]
        return self.assemble(fitter, inputs, targets)

    def is_consistent(self, preprocessor: Preprocessor, data: DataSpec) -> bool:
        images = preprocessor.inputs.get(MAIN_INPUT)
        shapes = [target.row_shape for target in preprocessor.targets]
        has_size = isinstance(images, ImageInput) and shapes == [images.shape[:2]]
        return has_size and super().is_consistent(preprocessor, data)
