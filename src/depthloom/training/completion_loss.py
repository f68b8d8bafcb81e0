# ALIAS
from depthloom.training import losses


def completion_loss(model, batch):  # type: ignore
    return losses.completion_loss(model, batch, losses.LossOptions())
