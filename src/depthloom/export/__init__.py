"""A model as one ONNX file, with standard operators."""

from depthloom.export.onnx_file import export_onnx

__all__ = ["export_onnx"]
