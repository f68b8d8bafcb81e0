"""A live ROS 2 node. Only `graph` knows rclpy: the rest takes messages as bytes, and gives bytes back."""
