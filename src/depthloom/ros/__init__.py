"""ROS messages, TF and camera geometry, shared by the bag reader and the node. Uses `rosbags`, and needs no ROS."""
