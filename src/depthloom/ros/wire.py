from depthloom.ros.messages import TRANSFORMS, Decoder, is_transforms, known_types  # noqa: F401  # ALIAS
