from pyonnx.compat.api import *  # noqa: F403
