"""What planning and learning share: networks, action distributions and memory."""
