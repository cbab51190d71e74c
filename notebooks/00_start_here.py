# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Start here
#
# Welcome to *Learning to Control*. Each lesson is one notebook in this folder, and takes about 90 minutes. It computes all its results on your computer.
#
# First check that the course is installed: choose **Run > Run All Cells**. The second code cell should end with "Ready".

# %% tags=["set-up", "remove-cell"]
# Set-up: this installs the course on Colab, and does nothing where it is installed.
import importlib.util
import subprocess
import sys

REPOSITORY = ""
if not importlib.util.find_spec("l2c_course"):
    if not REPOSITORY:
        raise RuntimeError("Put the course's git URL in REPOSITORY, or use course.py.")
    print("Fetching the course.", flush=True)
    command = [sys.executable, "-m", "pip", "install", "--no-deps"]
    command += [f"git+{REPOSITORY}", "lazy-loader"]
    pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise RuntimeError(pip.stderr)
    importlib.invalidate_caches()
importlib.import_module("l2c_course.installing").complete()

# %%
import l2c_course

tanks = l2c_course.systems.two_tank()
plan = l2c_course.mpc.MPC(tanks).plan(x=[0.2, 0.7], xi=[0.5])
print(f"The solver brings two water tanks to the levels {plan.x[-1].round(2)}. Ready.")

# %% [markdown]
# Then open [01 · Parametric optimal control](01_parametric_optimal_control.ipynb). The [map of the course](../book/index.md) has other routes through the lessons.
#
# ## Working through a lesson
#
# Run the cells from the top, with Shift+Enter. An exercise is a function that ends in `raise NotImplementedError`. Replace that line by your answer, and run the
# cell: the `check` below the function tells you whether it is right. A hint is folded above each exercise.
#
# A cell that shows only one grey line is folded too. It sets the lesson up, draws a figure, or checks the numbers in the text. Run it like any other, and click it if you want to read it.
#
# The square **stop** button ends a computation, and the cells after it do not run. Run the stopped cell again before you go on.
#
# ## Coming back, or after a kernel restart
#
# The *kernel* is the Python process behind a notebook. When it restarts, your text and your answers stay, but all variables are gone. Cells then fail with
# `NameError`, and sliders no longer move. Click the cell at which you left off, and choose **Run > Run All Above Selected Cell**. That takes a minute at most.
#
# ## Keeping your work
#
# Your answers are in the lesson's `.ipynb` file, and nowhere else. You may edit it in any editor, copy it, and hand it in.
#
# - **On Binder,** files vanish when the session ends. Choose **File > Download** before you leave, and upload the file next time.
# - **On Colab,** choose **File > Save a copy in Drive** before you start.
# - **To update the course,** see [Updating](../book/install.md#updating).
#
# If something goes wrong, look in [Troubleshooting](../book/troubleshooting.md).
