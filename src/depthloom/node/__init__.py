"""A live ROS 2 node. Only `graph` imports rclpy; the other modules take and return serialised messages."""
