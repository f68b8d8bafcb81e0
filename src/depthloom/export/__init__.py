"""Export a model as one ONNX file that uses only standard operators."""

from depthloom.export.onnx_file import export_onnx

__all__ = ["export_onnx"]
