"""The one epoch loop, and what it needs: schedules, hold-out splits and the optimiser state."""
