"""What the bag reader and the node share: messages, TF and the rig. It stands on `rosbags`, and needs no ROS."""
