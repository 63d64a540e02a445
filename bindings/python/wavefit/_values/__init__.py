"""The values of a kernel that is being read. They know nothing of syntax."""
