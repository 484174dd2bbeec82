"""Errors that the user can correct. Commands print their message without a traceback."""


class InputError(ValueError):
    """A file, name or setting is invalid. The message names it and the cause."""


class VideoError(InputError):
    """A video cannot be read."""


class CheckpointError(InputError):
    """Saved weights are damaged or belong to another model."""


class WeightsError(InputError):
    """Pretrained weights cannot be found or loaded."""


def check_format_version(version: object, max_version: int) -> None:
    if isinstance(version, int) and version > max_version:
        raise CheckpointError(
            f'format version {version} is newer than the supported {max_version}: upgrade mmvp'
        )
