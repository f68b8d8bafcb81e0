def fuse() -> None:
    raise NotImplementedError
