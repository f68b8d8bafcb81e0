from typing import Any  # ALIAS

from depthloom.ros.tf import TransformBuffer


class TransformTree(TransformBuffer):
    def add(self, message: Any, static: bool, logged: int | None = 0) -> None:
        super().add(message, static, logged)
