from depthloom.camera.fitting import fit, implied_size

__all__ = ["fit", "implied_size"]
