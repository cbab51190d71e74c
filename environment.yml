# The conda route. Conda supplies Python and torch for the CPU; pip reads the rest from pyproject.toml.
name: l2c-course
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pytorch-cpu
  - pip
  - pip:
      - --editable .[lab,onnx]
variables:
  JUPYTER_CONFIG_PATH: .jupyter  # The course's settings, when Jupyter starts in this folder.
  ORT_DISABLE_TELEMETRY: "1"
