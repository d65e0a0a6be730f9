.PHONY: prompts

# Writes tests/prompts/snapshots anew. A test fails while a prompt differs from its snapshot: read the diff.
prompts: .venv/.product
	rm -f tests/prompts/snapshots/*.txt
	WRITE_PROMPTS=1 $(BIN)/python -m pytest -q tests/prompts/test_prompt_snapshots.py
