"""The one epoch loop, and what it needs: plans, schedules, hold-out splits and the optimiser state."""
