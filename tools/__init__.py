"""What `course.py` runs: the installer, and the tools with which the course is published and taught."""
