"""LAVIER on anchors that follow the policy."""
