"""JupyterLab as the course opens it. `course.py`, environment.yml and Binder all point Jupyter to this folder."""

from pathlib import Path
from typing import Any

from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager


class OneRowForEachLesson(AsyncLargeFileManager):
    """Leaves a lesson's .py out of the file browser. Authors open it with File > Open from Path."""

    async def get(self, path: str, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        model = await super().get(path, *arguments, **keywords)
        if model["type"] == "directory" and model["name"] == "notebooks" and model["content"]:
            names = {entry["name"] for entry in model["content"]}
            sources = {name.removesuffix(".ipynb") + ".py" for name in names if name[:2].isdigit()}
            model["content"] = [entry for entry in model["content"] if entry["name"] not in sources]
        return model


config = get_config()  # noqa: F821  (Jupyter supplies it)
config.ServerApp.contents_manager_class = OneRowForEachLesson
# The lessons link to ../book/, so Jupyter must serve the whole course.
config.ServerApp.root_dir = str(Path(__file__).resolve().parents[1])
# Jupytext would show a paired .py in place of the notebook that holds a student's answers.
config.ServerApp.jpserver_extensions = {"jupyterlab_jupytext": False}
# JupyterLab would ask its makers for news, updates and extensions.
config.LabApp.news_url = None
config.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
config.LabApp.extension_manager = "readonly"
