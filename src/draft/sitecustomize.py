"""Points the editable installs of any Python at yori-code's draft.

An environment outside the workspace cannot be rewritten, so its paths are replaced as Python starts.
"""
import os
import sys


def moved(path: str) -> str:
    workspace, draft = os.environ["YORI_WORKSPACE"], os.environ["YORI_DRAFT"]
    path_and_slash = path + "/"
    if path_and_slash.startswith(workspace + "/") and not path_and_slash.startswith(draft + "/"):
        return draft + path[len(workspace):]
    return path


def point_at_draft() -> None:
    sys.path[:] = [moved(path) for path in sys.path]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            places = getattr(module, "MAPPING", {})
            places.update({package: moved(path) for package, path in places.items()})
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = [moved(path) for path in paths]


def run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = own


if "YORI_DRAFT" in os.environ:
    point_at_draft()
run_the_one_that_this_hides()
