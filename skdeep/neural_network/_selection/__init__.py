"""What held-out rows decide in a supervised fit: how long it trains, and how far its network is trusted."""
