from pathlib import Path
from typing import Any

from mmvp import PathLike


def is_onnx_file(path: Path) -> bool:
    return path.suffix.lower() == '.onnx' and not path.is_dir()


def load(path: PathLike, device: str | None = None, trust: bool = False, fast: bool = False) -> Any:
    """Load a model directory as a `Classifier`, or an .onnx file as an `ExportedClassifier`.

    `trust` lets a directory name any component, module, file or URL. `fast` enables quantization
    and token merging; an .onnx file keeps the precision that it was exported with.
    """
    path = Path(path).expanduser()
    # Imported lazily, because torch and ONNX Runtime are each optional for the other format.
    if is_onnx_file(path):
        from mmvp.inference.onnx_backend import ExportedClassifier

        return ExportedClassifier(path, device)
    from mmvp.apis.classifier import Classifier

    return Classifier.load(path, device, trust, fast)
