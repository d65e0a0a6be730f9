"""This folder goes on PYTHONPATH for agents and gates, so it holds `sitecustomize` and nothing else."""
