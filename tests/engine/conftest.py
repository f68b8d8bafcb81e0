from importlib.util import find_spec

# OpenVINO has no wheel for some platforms, nor for Python 3.10.
collect_ignore = [] if find_spec("openvino") else ["test_running.py"]
