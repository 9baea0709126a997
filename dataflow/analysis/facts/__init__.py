"""What holds of a whole project, worked out over the ir when it is asked for.

Each answer is safe by default: what an analysis has no case for may be anything, and may go anywhere.
"""
