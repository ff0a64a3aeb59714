"""Recording a conversation as a case, and playing it again as a test."""
