.PHONY: reference

# Writes the generated pages of docs/reference. A test fails while one is out of date.
reference: .venv/.dev
	$(BIN)/python make/reference.py
