"""Whose code something is, and what to write instead of another library's function."""

import functools
import sys
import sysconfig
import types
from pathlib import PurePath

import numpy as np

from tilestitch._front.table import FUNCTIONS, is_composed_module

ARRAY_PACKAGES = {"numpy", "ml_dtypes"}
_FIXED_PACKAGES = {*ARRAY_PACKAGES, "tilestitch", *sys.stdlib_module_names}

# By the names that PyTorch, SciPy and their like give them.
_EQUIVALENTS = {
    "softmax": "ts.softmax(x, axis)",
    "log_softmax": "np.log(ts.softmax(x, axis))",
    "logsumexp": "x.max() + np.log(np.exp(x - x.max()).sum())",
    "relu": "np.maximum(x, 0)",
    "sigmoid": "ts.sigmoid(x)",
    "expit": "ts.sigmoid(x)",
    "silu": "ts.silu(x)",
    "gelu": "ts.gelu(x)",
    "erf": "ts.erf(x)",
    "layer_norm": "ts.layer_norm(x, weight, bias, eps=1e-5)",
    "rms_norm": "ts.rms_norm(x, weight, eps=1e-6)",
    "topk": "ts.topk(x, k, axis)",
    "linear": "x @ weight.T + bias",
    "mm": "a @ b",
    "bmm": "a @ b",
    "rsqrt": "1 / np.sqrt(x)",
    "cat": "np.concatenate(arrays, axis)",
    "clamp": "np.clip(x, low, high)",
    "clone": "x.copy()",
    "contiguous": "np.ascontiguousarray(x)",
    "expand": "np.broadcast_to(x, shape)",
    "float": "x.astype(np.float32)",
    "gather": "np.take_along_axis(x, indices, axis)",
    "masked_fill": "np.where(mask, value, x)",
    "norm": "np.linalg.norm(x)",
    "numel": "np.size(x)",
    "dim": "x.ndim",
    "permute": "np.permute_dims(x, axes)",
    "tensor": "np.array(values)",
    "to": "x.astype(dtype)",
    "transpose": "np.swapaxes(x, axis1, axis2)",
    "unsqueeze": "np.expand_dims(x, axis)",
}
# Those of PyTorch's whose namesake in NumPy does something else.
_OF_PYTORCH = {
    "equal": "np.array_equal(a, b)",
    "nonzero": "np.argwhere(x)",
    "pad": None,
    "sort": "np.sort(x, axis), np.argsort(x, axis)",
    "split": None,
    "std": "np.std(x, axis, ddof=1)",
    "var": "np.var(x, axis, ddof=1)",
}


def _module_of(obj: object) -> str:
    if isinstance(obj, types.ModuleType):
        return obj.__name__
    if isinstance(obj, type) and obj.__module__ == "types" and obj not in vars(types).values():
        return ""  # `make_dataclass` made it.
    if isinstance(obj, type | types.FunctionType | types.BuiltinFunctionType):
        return obj.__module__ or ""
    return type(obj).__module__


def package_of(obj: object) -> str:
    """The top-level package of a module, class or function, or else of the object's class."""
    return _module_of(obj).partition(".")[0]


def _is_fixed(module: str) -> bool:
    is_model = module.startswith("tilestitch.") and not module.startswith("tilestitch._")
    if is_model or is_composed_module(module):
        return False  # They are written in the language itself.
    return module.partition(".")[0] in _FIXED_PACKAGES


def is_library(obj: object) -> bool:
    """Whether a module, class or function is taken as fixed, and not as the user's code."""
    if isinstance(obj, types.FunctionType):
        # `functools.wraps` gives a function the `__module__` of another.
        written_in = str(obj.__globals__.get("__name__"))
        return _is_fixed(written_in) and _is_fixed(_module_of(obj))
    return _is_fixed(_module_of(obj))


def is_key(obj: object) -> bool:
    """Whether it can be looked up in a table of functions without running the user's code."""
    return is_library(type(obj)) and type(obj).__hash__ is not None


def is_generated(function: object) -> bool:
    """Whether it is a method that Python wrote for a dataclass or a named tuple."""
    if not isinstance(function, types.FunctionType):
        return False
    code = getattr(function, "__wrapped__", function)
    return isinstance(code, types.FunctionType) and (
        code.__code__.co_qualname.startswith("__create_fn__.")
        or str(code.__globals__.get("__name__")).startswith("namedtuple_")
    )


@functools.cache
def _is_installed(file: str) -> bool:
    path = PurePath(file)
    in_python = path.is_relative_to(sysconfig.get_path("stdlib"))
    return in_python or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def is_third_party(function: types.FunctionType, home: str) -> bool:
    """Whether it is of an installed package other than `home`, that of the jitted function."""
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return package not in (home, "tilestitch") and _is_installed(function.__code__.co_filename)


def name_of(callee: object) -> str:
    """How the user would write a function."""
    if isinstance(callee, np.ufunc):
        return f"np.{callee.__name__}" if hasattr(np, callee.__name__) else callee.__name__
    if isinstance(callee, types.MethodType | types.BuiltinMethodType):
        owner = callee.__self__
        if isinstance(owner, np.ufunc):
            return f"{name_of(owner)}.{callee.__name__}"
        if owner is not None and not isinstance(owner, types.ModuleType):
            return f"{name_of(owner if isinstance(owner, type) else type(owner))}.{callee.__name__}"
    try:
        module, name = str(callee.__module__), callee.__name__  # type: ignore[attr-defined]
    except (AttributeError, KeyError):
        module, name = type(callee).__module__, type(callee).__name__
    first, *rest = module.replace("_operator", "operator", 1).split(".")
    public = [first, *(part for part in rest if not part.startswith("_")), name]
    return ".".join(public).removeprefix("builtins.").replace("numpy.", "np.", 1)


def equivalent_of(full_name: str) -> str | None:
    """What does in the language what another library's function or method of that name does."""
    name = full_name.rpartition(".")[2]
    if full_name.startswith("torch.") and name in _OF_PYTORCH:
        return _OF_PYTORCH[name]
    if name in _EQUIVALENTS:
        return _EQUIVALENTS[name]
    # SciPy's namesakes, such as `ndimage.maximum`, mean other things.
    function = None if full_name.startswith("scipy.") else vars(np).get(name)
    return f"np.{name}" if callable(function) and function in FUNCTIONS else None


def instead_of_function(name: str) -> str:
    """Advice, for a function of another library."""
    if equivalent := equivalent_of(name):
        return f"Write `{equivalent}`, or call it outside the compiled function."
    return "Compose it from the functions in docs/language.md, or call it outside the function."


def instead_of_object(obj: object, name: str) -> str | None:
    """Advice, for an object that stands where an array or a dtype is needed."""
    name = "data" if name == "it" else name
    if hasattr(type(obj), "to_numpy"):
        return f"Convert it outside the compiled function, with `{name}.to_numpy()`."
    if hasattr(type(obj), "toarray"):
        return f"Convert it outside the compiled function, with `{name}.toarray()`."
    if hasattr(type(obj), "__array__"):
        return f"Convert it outside the compiled function, with `np.asarray({name})`."
    if package_of(obj) == "torch" and type(obj).__name__ == "dtype":
        return "Give a dtype of NumPy's, such as `np.float32`."
    return None
