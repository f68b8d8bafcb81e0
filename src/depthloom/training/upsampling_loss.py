# ALIAS
from depthloom.training import losses


def upsampling_loss(model, batch, with_solver):  # type: ignore
    return losses.upsampling_loss(model, batch, losses.LossOptions(with_solver))
