"""The test wheels lack tf2_msgs. The node and the player pass TF as bytes, which any unbounded type can carry."""

from geometry_msgs.msg import PoseArray as TFMessage

__all__ = ["TFMessage"]
