"""`abreast ui`: the dashboard with the power to act."""
