"""Builds registered components, and injects the sizes that the backbone determines."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmaction.registry import MODELS

from mmvp.errors import InputError


def build_model(config: Mapping[str, Any]) -> Any:
    """Build a registered type without `MODELS.build`, which logs and reads the default scope."""
    arguments = {name: value for name, value in config.items() if name not in ('type', '_scope_')}
    return _find_type(config['type'])(**arguments)


def build_component(config: Mapping[str, Any], **sizes: Any) -> Any:
    """Build a registered type, passing the entries of `sizes` that its constructor accepts.

    The result's `settings` are its type and its primitive arguments, defaults included.
    """
    arguments = {**config}
    component_type = _find_type(arguments.pop('type'))
    signature = inspect.signature(component_type)
    parameters = signature.parameters
    arguments = {name: size for name, size in sizes.items() if name in parameters} | arguments
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f'{component_type.__name__}: {error}') from error
    component = component_type(**arguments)
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    component.settings = {'type': component_type.__name__} | {
        name: value for name, value in (defaults | arguments).items() if _is_primitive(value)
    }
    return component


def _find_type(type_name: Any) -> Any:
    if not isinstance(type_name, str):
        return type_name
    # `get` imports all of MMAction2's and MMPreTrain's models first, which takes a second.
    component_type = MODELS.module_dict.get(type_name) or MODELS.get(type_name)
    if component_type is None:
        raise InputError(f'{type_name!r} is not registered; name its module in `custom_imports`')
    return component_type


def _is_primitive(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_primitive, value))
    return value is None or isinstance(value, int | float | str)
